"""Three real corpora, cut into shuffled documents of 4,000 characters."""

import html
import random
import re
import sysconfig
from functools import cache
from pathlib import Path

from keras_bpe.documents import Reading, read_documents
from tests.support.downloads import debian_package

NAMES = ("prose", "code", "languages")
DOCUMENT_LENGTH = 4000
_LANGUAGES = ("ar-MA", "de-DE", "fa-IR", "fr-FR", "ja-JP", "ru-RU", "vi-VN", "zh-CN")


@cache
def documents(name):
    return in_documents("".join({"prose": _prose, "code": _code, "languages": _languages}[name]()))


def in_documents(text):
    cuts = range(0, len(text), DOCUMENT_LENGTH)
    result = [text[start : start + DOCUMENT_LENGTH] for start in cuts]
    random.Random(0).shuffle(result)
    return result


def _prose():
    root = debian_package("python3.11-doc") / "usr/share/doc/python3.11/html/_sources"
    return map(_read, sorted(root.rglob("*.txt")))


def _code():
    root = Path(sysconfig.get_path("stdlib"))
    return (_read(path) for path in sorted(root.rglob("*.py")) if "site-packages" not in path.parts)


def _languages():
    root = debian_package("debian-handbook") / "usr/share/doc/debian-handbook/html"
    for language in _LANGUAGES:
        yield from map(text_of_page, sorted((root / language).glob("*.html")))


def text_of_page(path):
    return html.unescape(re.sub(r"<[^>]*>", "", _read(path)))


def _read(path):
    return path.read_bytes().decode("utf-8", "replace")


def documents_in(source, chat=False, codec=None, **options):
    """What a job with these options reads."""
    return read_documents(source, Reading.of({"document_codec": codec, **options}, chat))
