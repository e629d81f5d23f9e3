"""The text that is timed."""

import random
import string
import tarfile
from functools import cache

from tests.support import corpora, real_tokenizers
from tests.support.downloads import cached, debian_package

BATCH_SIZE = 256
SCRIPT_BATCH_SIZE = 48
# Editions of the Debian Administrator's Handbook, and packages with more.
LANGUAGES = {
    "Chinese": (["zh-CN"], ["libreoffice-help-zh-cn"]),
    "Japanese": (["ja-JP"], ["libreoffice-help-ja"]),
    "Russian": (["ru-RU"], ["libreoffice-help-ru"]),
    "Arabic": (["ar-MA", "fa-IR"], []),
}
_MOST_BATCHES = 12
# Starts a tokenizer's threads and buffers, and teaches its cache one word.
BLANK_BATCH = ["a " * (corpora.DOCUMENT_LENGTH // 2)] * BATCH_SIZE
# The most frequent ideographs merge with each other, as most of the block's do not.
_CJK = "的一是不了在人有我他这个们中来上大为和国地到以说时要就出会可也你对生能而子那得于着下自之年"


def batches(corpus, quick):
    """Full batches of a corpus, with no document in two of them."""
    size, most = (8, 3) if quick else (BATCH_SIZE, _MOST_BATCHES)
    documents = corpora.documents(corpus)
    count = min(most, len(documents) // size)
    return [documents[number * size : (number + 1) * size] for number in range(count)]


def script_batches(language, quick):
    """As `batches`, of the lines that are mostly in the language's own script."""
    editions, package = LANGUAGES[language]
    handbook = debian_package("debian-handbook") / "usr/share/doc/debian-handbook/html"
    folders = [*(handbook / edition for edition in editions), *map(debian_package, package)]
    pages = (page for folder in folders for page in sorted(folder.rglob("*.html")))
    found = (line.strip() for page in pages for line in corpora.text_of_page(page).splitlines())
    own = (line for line in dict.fromkeys(found) if len(line.encode()) > 1.4 * len(line))
    documents, size = corpora.in_documents("\n".join(own)), 2 if quick else SCRIPT_BATCH_SIZE
    count = 3 if quick else len(documents) // size
    return [documents[number * size : (number + 1) * size] for number in range(count)]


@cache
def long_run(corpus="code"):
    """Up to 320 MB of distinct real files in random order: GCC 12's source, or Java 17's manual."""

    def fill(folder):
        texts = sorted({file for file in _FILES[corpus]() if 0 < len(file) < 2**20})
        texts = [text for text in texts if b"\0" not in text]
        random.Random(0).shuffle(texts)
        (folder / "texts").write_bytes(b"\0".join(texts)[:320_000_000])

    name = {"code": "gcc-12-texts", "web pages": "java-17-pages"}[corpus]
    texts = (cached(name, fill) / "texts").read_bytes().split(b"\0")
    return [text.decode(errors="replace") for text in texts]


def _gcc_files():
    (archive,) = debian_package("gcc-12-source").rglob("gcc-12*.tar.xz")
    with tarfile.open(archive, "r|xz") as tar:
        yield from (tar.extractfile(member).read() for member in tar if member.isfile())


def _java_pages():
    return (page.read_bytes() for page in debian_package("openjdk-17-doc").rglob("*.html"))


_FILES = {"code": _gcc_files, "web pages": _java_pages}


def in_batches(texts, length):
    """Each batch has at least `length` characters. What is left over is dropped."""
    batch, size = [], 0
    for text in texts:
        batch.append(text)
        if (size := size + len(text)) >= length:
            yield batch
            batch, size = [], 0


def lines(count):
    """Distinct lines of prose, of 40 to 100 characters."""
    found = (line for text in corpora.documents("prose") for line in text.split("\n")[1:-1])
    return [line for line in dict.fromkeys(found) if 40 <= len(line) <= 100][:count]


def cut(text, size):
    """The first `size` bytes of a text, in whole characters."""
    return text.encode()[:size].decode(errors="ignore")


def hard_texts(name, size):
    """Texts that are one long piece, or nothing but special tokens."""
    added = real_tokenizers.reference(name).get_added_tokens_decoder().values()
    alphabets = {
        "one letter": "a",
        "random letters": string.ascii_lowercase,
        "spaces": " ",
        "digits": string.digits,
        "CJK": _CJK,
        "special tokens": sorted(token.content for token in added if token.special),
    }
    generator = random.Random(0)
    return {
        kind: cut("".join(generator.choices(alphabet, k=size)), size)
        for kind, alphabet in alphabets.items()
    }
