"""A tool loop. `generate` is a model's own call: from the ids of a prompt to those of its reply.

python examples/tool_loop.py Qwen/Qwen3-0.6B
"""

import sys

import keras_bpe

PORT = {"type": "string", "description": "The name of the port"}
PARAMETERS = {"type": "object", "properties": {"port": PORT}, "required": ["port"]}
TOOLS = [
    {
        "type": "function",
        "function": {"name": "tide", "description": "The next high tide", "parameters": PARAMETERS},
    }
]
FUNCTIONS = {"tide": lambda port: {"Brest": "06:12", "Dover": "11:40"}.get(port, "unknown")}


def answer(question: str, tokenizer: keras_bpe.Tokenizer, generate) -> list[dict]:
    messages = [{"role": "user", "content": question}]
    while messages[-1]["role"] != "assistant":
        rows = tokenizer.encode_chat(messages, TOOLS, add_generation_prompt=True, trusted_roles=())
        messages.append(reply := tokenizer.parse_reply(generate(rows[0]), TOOLS))
        for call in reply["tool_calls"]:
            name, arguments = call["function"]["name"], call["function"]["arguments"]
            result = {"role": "tool", "name": name, "tool_call_id": call["id"]}
            messages.append(result | {"content": FUNCTIONS[name](**arguments)})
    return messages


def main(name: str) -> None:
    import torch
    import transformers

    tokenizer = keras_bpe.Tokenizer.from_pretrained(name)
    model = transformers.AutoModelForCausalLM.from_pretrained(name)

    def generate(prompt):
        return model.generate(torch.tensor(prompt)[None], max_new_tokens=512)[0, len(prompt) :]

    for message in answer("When is high tide in Brest, and in Dover?", tokenizer, generate):
        print(message)


if __name__ == "__main__":
    main(sys.argv[1])
