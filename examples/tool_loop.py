"""A tool loop that streams a model's replies: python examples/tool_loop.py Qwen/Qwen3-0.6B"""

import sys

import keras_bpe

PARAMETERS = {"type": "object", "properties": {"port": {"type": "string"}}, "required": ["port"]}
TIDE = {"name": "tide", "description": "The next high tide in a port", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": TIDE}]
FUNCTIONS = {"tide": lambda port: {"Brest": "06:12", "Dover": "11:40"}.get(port, "unknown")}


def answer(question: str, tokenizer: keras_bpe.Tokenizer, generate) -> dict:
    """`generate` takes the ids of a prompt, and yields those of the reply one by one."""
    ids = tokenizer.encode_chat([{"role": "user", "content": question}], TOOLS, True)[0].tolist()
    while True:
        reader = tokenizer.reply_reader(TOOLS)
        for id in generate(list(ids)):
            ids.append(id)
            new = reader.push(id)
            print(new["reasoning_content"] + new["content"], end="", flush=True)
        if (reply := reader.finish())["finish_reason"] != "tool_calls":
            return reply
        results = []
        for call in reply["tool_calls"]:
            result = FUNCTIONS[call["function"]["name"]](**call["function"]["arguments"])
            results.append({"role": "tool", "tool_call_id": call["id"], "content": result})
        ids = tokenizer.extend_chat(ids, results, TOOLS)


if __name__ == "__main__":
    import torch
    import transformers

    tokenizer = keras_bpe.Tokenizer.from_pretrained(sys.argv[1])
    model = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1]).requires_grad_(False)

    def generate(ids, cache=None):
        for _ in range(1024):
            output = model(torch.tensor([ids]), past_key_values=cache)
            ids, cache = [int(output.logits[0, -1].argmax())], output.past_key_values
            yield ids[0]
            if ids[0] in tokenizer.end_token_ids:
                return

    print("\n", answer("When is high tide in Brest, and in Dover?", tokenizer, generate), sep="")
