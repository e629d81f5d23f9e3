"""What llama.cpp knows by name: the values of `tokenizer.ggml.pre`, and the ends of text."""

from collections.abc import Container

# For each of `recipes.named`, the values that stand for it.
_PRE_NAMES = {
    "gpt2": "gpt-2 phi-2 jina-es jina-de jina-v1-en jina-v2-es jina-v2-de jina-v2-code gigachat "
    "a.x-4.0 mellum roberta-bpe exaone4 jais trillion granite-docling mpt olmo modern-bert",
    "llama3": "llama3 llama-v3 llama-bpe falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2 glm4 glm5",
    "dbrx": "dbrx smaug-bpe chatglm-bpe",
    "qwen": "qwen2 deepseek-r1-qwen stablelm2 hunyuan solar-open grok-2 kormo megrez bailingmoe "
    "bailingmoe2 llada-moe f2llmv2 domyn-edge",
    "qwen3.5": "qwen35",
    "o200k": "gpt-4o llama4 minimax-m2 kanana2 talkie inkling2 granite-embed-multi-97m",
    "tekken": "tekken pixtral nemotron-3.5-embed",
    "starcoder": "starcoder refact smollm codeshell exaone minerva-7b mellum2 command-r",
    "bloom": "bloom poro-chat gpt3-finnish",
    "deepseek-v3": "deepseek-v3 hunyuan-dense joyai-llm hy_v4",
    "kimi": "kimi-k2",
    "aya": "tiny_aya cohere2moe",
    "llama.cpp": "default",
}
_OWN_NAMES = (
    "afmoe chameleon deepseek-coder deepseek-llm exaone-moe falcon flint jais-2 k2-horizon laguna "
    "minicpm5 seed-coder spark2_5 superbpe tekken-num3 ufakzeka viking youtu zonos3"
)
RECIPE_OF_PRE = {
    **{pre: name for name, listed in _PRE_NAMES.items() for pre in listed.split()},
    **{name: name for name in _OWN_NAMES.split()},
}

LIKE_GEMMA4 = ("gemma4", "granite-embed-multi-311m")
# These merge characters and not bytes, within each line.
BY_CHARACTERS = (*LIKE_GEMMA4, "sarvam-moe", "domyn-small")
LIKE_ROBERTA = ("roberta-bpe", "jina-v1-en", "jina-v2-code")
# What holds where the file is silent. Older files never say that their model normalizes.
ADDING_A_START = (
    *(
        "llama3",
        "llama-v3",
        "llama-bpe",
        "falcon3",
        "falcon-h1",
        "midm-2.0",
        "jina-v5-nano",
        "lfm2",
    ),
    *("tekken", "pixtral", "tekken-num3", "nemotron-3.5-embed", "chameleon"),
)
WITH_NFC = ("qwen2", "deepseek-r1-qwen", "qwen35", "mpt", "olmo", "modern-bert", "command-r")

_ENDS = (
    *("<|eot_id|>", "<|eom_id|>", "<|eot|>", "<|im_end|>", "<|ifm|im_end|>", "<|end|>", "[e~["),
    *("<|return|>", "<|call|>", "<|calls|>", "<|flush|>", "<end_of_turn>", "<end_of_utterance>"),
    *("<|endoftext|>", "<|end_of_text|>", "<｜end▁of▁sentence｜>", "</s>", "<eos>", "[EOS]"),
    *("<EOT>", "_<EOT>", "[EOT]", "<turn|>", "<|tool_response>"),
)
# In code, the text also ends where another file or repository would start, or padding.
ENDS_OF_CODE = {
    "fim_pad": ("<|fim_pad|>", "<fim-pad>", "<fim_pad>", "<PAD>", "[PAD]"),
    "fim_rep": ("<|fim_repo|>", "<|repo_name|>", "<fim-repo>", "<REPO>", "<reponame>"),
    "fim_sep": ("<|file_sep|>",),
}


def ending_tokens(vocabulary: Container[str], pre: str) -> list[str]:
    """The tokens at which llama.cpp stops, for their names."""
    ends = [*_ENDS, *(("<|user|>", "<|observation|>") if pre == "flint" else ())]
    if any(token in vocabulary for token in ("<|call|>", "<|calls|>")):
        ends.remove("<|end|>")  # In gpt-oss it ends only a message, and the turn goes on.
    if "<|tool_response>" in vocabulary:
        ends.remove("</s>")  # In Gemma 4 it is HTML.
    return [token for token in ends if token in vocabulary]
