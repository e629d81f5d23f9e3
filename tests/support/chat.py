"""Conversations, small chat models, and transformers as their reference."""

import random
from dataclasses import replace

from keras_bpe import BytePairTokenizer
from keras_bpe.core.vocabulary import setup_of
from tests.support import pairs, real_tokenizers

MARKERS = ("<s>", "<sys>", "<user>", "<bot>", "<end>")

# Like DeepSeek's, the markers of the roles are not special. One is put together from pieces.
TAGGED = """{{ bos_token }}
{%- for message in messages %}
    {%- if message.role == 'assistant' %}{{ '<bot>\\n' }}
    {%- elif message.role == 'system' %}{{ '<sys>' }}
    {%- else %}{{ '<' + message['role'] + '>' }}{% endif %}
    {{- message.content + '<end>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<bot>\\n' }}{% endif %}"""


def conversation(*contents, system=None):
    """Turns of the user and the assistant, in alternation."""
    roles = ("user", "assistant")
    turns = [{"role": roles[at % 2], "content": text} for at, text in enumerate(contents)]
    return turns if system is None else [{"role": "system", "content": system}, *turns]


def ordinary_conversations(texts, count, seed=0):
    chance = random.Random(seed)
    return [
        conversation(
            *chance.choices(texts, k=chance.randint(1, 7)),
            system=chance.choice(texts) if chance.random() < 0.5 else None,
        )
        for _ in range(count)
    ]


def learned(tokenizer, messages, **options):
    rows = tokenizer.encode_chat([messages], **options)
    return tokenizer.decode(rows.token_ids[rows.assistant_mask])


def small(template=TAGGED, flags=None, merges=(("h", "i"), ("Ġ", "hi"), ("Ċ", "Ċ")), **parts):
    """Our tokenizer and the reference. `flags` are those of each added token, by its content."""
    flags = dict.fromkeys(MARKERS, ()) | {"<s>": ["special"], "<end>": ["special"]} | (flags or {})
    added = [pairs.added(content, *names) for content, names in flags.items()]
    ours, reference = pairs.made_up(merges, added_tokens=added, **parts)
    spec = replace(setup_of(ours).spec, chat_template=template)
    return BytePairTokenizer(spec, start_token="<s>", end_token="<end>"), reference


def real_reference(name):
    """The class that follows tokenizer.json. `AutoTokenizer` drops smollm2's split of digits."""
    import transformers

    return transformers.PreTrainedTokenizerFast.from_pretrained(real_tokenizers.folder(name))


def with_template(reference, template=TAGGED):
    import transformers

    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=reference, chat_template=template, bos_token="<s>", eos_token="<end>"
    )


def expected_ids(reference, conversations, prompted=False, **variables):
    return reference.apply_chat_template(
        conversations, add_generation_prompt=prompted, return_dict=False, **variables
    )
