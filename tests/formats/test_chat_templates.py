"""Chat templates in files, and the declarative forms that come of them."""

import json
import subprocess
from dataclasses import replace
from functools import cache
from itertools import product

import pytest

from keras_bpe.chat import sandbox
from keras_bpe.chat.declarative.derivation import derive
from keras_bpe.chat.declarative.form import neighbours
from keras_bpe.chat.messages import PlainMessage
from keras_bpe.core.vocabulary import setup_of
from keras_bpe.formats.loading import load
from tests.formats import samples
from tests.formats.samples import write
from tests.support import chat as support


def each(body):
    return "{% for m in messages %}" + body + "{% endfor %}"


PLAIN = each("<user>{{ m.role }}: {{ m.content }}<end>")
SPLIT_SYSTEM = (
    "{% set has = messages[0].role == 'system' %}"
    "{% set system = messages[0].content ~ '\n--\n' if has else '' %}"
    "{% for m in messages[1 if has else 0:] %}"
)
# Each template, the roles that its form has, and whether the form takes blank contents.
DERIVABLE = {
    "no markers": (
        each("{{ m.role }}: {{ m.content.rstrip() }}\n\n")
        + "{{ 'assistant:' * add_generation_prompt }}",
        {"system", "user", "assistant", "*"},
        True,
    ),
    "the system message is trimmed with the first turn": (
        SPLIT_SYSTEM + "{% if m.role == 'user' %}{{ bos_token }}[Q] "
        "{{ ((system if loop.first else '') + m.content) | trim }} [A]"
        "{% else %} {{ m.content | trim }} {{ eos_token }}{% endif %}{% endfor %}",
        {"system", "user", "assistant"},
        False,
    ),
    "the system message moves to the last turn": (
        SPLIT_SYSTEM + "<user>{{ system if loop.last }}{{ m.content }}<end>{% endfor %}",
        {"user", "assistant"},
        True,
    ),
    "two closing markers, and an ending": (
        each("<user>{{ m.role }}{{ m.content }}<end><s>")
        + "{{ '<bot>' if add_generation_prompt else '.' }}",
        {"system", "user", "assistant", "*"},
        True,
    ),
    "a role of its own for tools": (
        each("{{ '<bot>' if m.role == 'ipython' else m.role }}:{{ m.content }}<end>"),
        {"system", "user", "assistant"},
        True,
    ),
}


@cache
def small():
    ours, reference = support.small()
    return setup_of(ours).spec, reference


@pytest.mark.parametrize("name", DERIVABLE)
def test_a_derived_form_writes_what_transformers_does(name):
    source, roles, allow_blank = DERIVABLE[name]
    form = derive(replace(small()[0], chat_template=source), {})
    reference = support.with_template(small()[1], source)
    assert (set(form.turns), form.allow_blank) == (roles, allow_blank)
    compared = 0
    for order in product([role.replace("*", "judge") for role in sorted(roles)], repeat=5):
        if neighbours(order).isdisjoint(form.forbidden):
            messages = [PlainMessage(role, f"\n{at} \n") for at, role in enumerate(order)]
            prompted = bool(compared % 2)
            expected = reference.apply_chat_template(
                [m._asdict() for m in messages], tokenize=False, add_generation_prompt=prompted
            )
            assert "".join(text for text, _ in form.write(messages, prompted)) == expected
            compared += 1
    assert compared


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (each("{{ loop.index }}. {{ m.content }}"), "depends on its place"),
        (each("{{ m.content | upper }}"), "each content once, unchanged"),
        (each("{{ m.content.replace('colour', 'color') }}<end>"), "colour.*no fixed text"),
        ("{{ strftime_now('%H') }}" + PLAIN, "Give it a fixed date"),
        ("{{ strftime_now('%Y') | int + 1 }}" + PLAIN, "Give it a fixed date"),
        ("{% for %}", "Jinja cannot compile it"),
        ("{{ ''.__class__.__mro__ }}" + PLAIN, "unsafe"),
        ("{{ 'x' * 100000 }}" + PLAIN, "writes over 33,554,432 characters"),
        ("{{ 'x' * (2 ** 30 + messages | length) }}", "over 512 MiB of memory"),
        ("x" * (2**20 + 1), "over 1,048,576 characters"),
    ],
    ids=lambda value: value[:24],
)
def test_a_template_is_refused_by_name(source, reason):
    with pytest.raises(ValueError, match=f"cannot be reproduced exactly: .*({reason})"):
        derive(replace(small()[0], chat_template=source), {})


@pytest.mark.parametrize("limit", ["CPU_SECONDS", "WALL_SECONDS"])
def test_an_endless_template_is_stopped(limit, monkeypatch):
    monkeypatch.setattr(sandbox, limit, 1)
    with pytest.raises(ValueError, match=" 1 seconds"):
        derive(
            replace(
                small()[0], chat_template="{% for _ in range(99999) %}" * 3 + "{% endfor %}" * 3
            ),
            {},
        )


def test_markers_are_found_without_rendering():
    flags = {"<b>": [], "content": [], "%}": [], "\n": [], "<é>": []}
    tokenizer, _ = support.small(support.TAGGED + "{{ m['content'] ~ '<\\u00e9>' }}", flags)
    spec = setup_of(tokenizer).spec
    exposed = [marker for marker in spec.marker_ids if marker not in spec.special_ids]
    assert exposed == ["<sys>", "<user>", "<bot>", "<é>"]


def loaded(folder, files):
    write(folder / "tokenizer.json", samples.byte_level_json())
    for name, content in files.items():
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        (folder / name).write_bytes(data)
    return load(folder)


NAMED = [{"name": "tool_use", "template": "tools"}, {"name": "default", "template": "é"}]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, None),
        ({"tokenizer_config.json": {"chat_template": "é"}}, "é"),
        ({"tokenizer_config.json": {"chat_template": NAMED}}, "é"),
        ({"tokenizer_config.json": {"chat_template": NAMED[:1]}}, None),
        ({"chat_template.json": {"chat_template": "é"}}, "é"),
        ({"chat_template.jinja": "\ufeffé".encode()}, "é"),
        ({"chat_template.jinja": b""}, None),
        (
            {"chat_template.jinja": b"a\r\nb", "chat_template.json": {"chat_template": "a\nb"}},
            "a\r\nb",
        ),
    ],
)
def test_where_a_template_is_read_from(files, expected, tmp_path):
    result = loaded(tmp_path, files)
    assert (result.spec.chat_template, result.conflicts) == (expected, [])


def test_the_jinja_file_wins_and_says_so(tmp_path):
    files = {"chat_template.jinja": b"new", "tokenizer_config.json": {"chat_template": "old"}}
    result = loaded(tmp_path, files)
    assert result.spec.chat_template == "new"
    assert result.conflicts == [
        "chat_template.jinja and tokenizer_config.json hold different chat templates. "
        "Following chat_template.jinja."
    ]


def test_a_template_of_the_wrong_type(tmp_path):
    with pytest.raises(ValueError, match='tokenizer_config.json: "chat_template" must be'):
        loaded(tmp_path, {"tokenizer_config.json": {"chat_template": 1}})


def test_a_template_is_kept_as_inert_text(tmp_path, monkeypatch):
    import transformers

    source = "{% malformed \r\n é"
    tokenizer = support.small(source)[0].with_special_tokens(["<new>"])
    (tmp_path / "chat_template.jinja").write_text("of an earlier tokenizer")
    tokenizer.save_pretrained(tmp_path)
    theirs = transformers.PreTrainedTokenizerFast.from_pretrained(tmp_path).chat_template
    assert theirs == source.replace("\r\n", "\n")  # Jinja reads both line ends alike.
    monkeypatch.delattr(subprocess, "run")
    again = tokenizer.from_config(tokenizer.from_pretrained(tmp_path).get_config())
    assert setup_of(again).spec.chat_template == source
