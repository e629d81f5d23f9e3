"""`keras-bpe check`."""

import os
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable

from keras_bpe.cli import arguments
from keras_bpe.core.tokenizer import Tokenizer
from keras_bpe.formats.loading import load
from keras_bpe.spec.description import Spec
from keras_bpe.spec.losses import losses

_EXCERPT_BYTES = 20


def add_arguments(parser: ArgumentParser) -> None:
    arguments.add_model(parser)
    parser.add_argument(
        "files", nargs="*", help="the status is 1 if one does not come back exactly"
    )


def run(options: Namespace) -> int:
    loaded = load(options.model, **arguments.loading_options(options))
    spec = loaded.spec
    _section("Loaded", (f"{part}: {file}" for part, file in loaded.sources.items()))
    _section("Tokens", _summary(spec))
    _section("Conflicts", loaded.conflicts)
    _section("Losses", losses(spec))
    if not options.files:
        return 0
    tokenizer = Tokenizer(spec, allowed_special="all", add_special_tokens=False)
    files = arguments.open_files(options.files, or_stdin=False)
    results = [(name, *_round_trip(tokenizer, file.read())) for name, file in files]
    _section("Round trips", (f"{name}: {report}" for name, _, report in results))
    return 0 if all(exact for _, exact, _ in results) else 1


def _section(title: str, lines: Iterable[str]) -> None:
    print(title, *(list(lines) or ["none"]), sep="\n  ")


def _summary(spec: Spec) -> Iterable[str]:
    added, special = len(spec.added_tokens), len(spec.special_ids)
    yield f"{len(spec.tokens):,} ids, {added:,} added tokens, {special:,} of them special"
    named = {
        "start": spec.start_id,
        "end": spec.end_id,
        "pad": spec.pad_id,
        "unknown": spec.unknown_id,
    }
    for role, id in named.items():
        yield f"{role}: none" if id is None else f"{role}: {spec.tokens[id]!r} ({id})"


def _round_trip(tokenizer: Tokenizer, original: bytes) -> tuple[bool, str]:
    ids = tokenizer.encode(original)
    decoded = tokenizer.decode_bytes(ids)
    size = f"{len(original):,} bytes, {len(ids):,} tokens"
    if decoded == original:
        return True, f"exact ({size})"
    at = len(os.path.commonprefix([original, decoded]))
    before, after = (text[at : at + _EXCERPT_BYTES] for text in (original, decoded))
    return False, f"differs at byte {at:,}: {before!r} comes back as {after!r} ({size})"
