"""Which of a folder's files make its tokenizer."""

from collections.abc import Iterable
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

PAIRS = (("vocab.json", "merges.txt"), ("encoder.json", "vocab.bpe"))
CHAT_TEMPLATE = "chat_template.jinja"
NAMED_TEMPLATES = "additional_chat_templates"
SIDE_FILES = (
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "config.json",
    "generation_config.json",
    CHAT_TEMPLATE,
    "chat_template.json",
)
PRESET_ASSETS = tuple(
    f"assets/tokenizer/{name}" for name in ("vocabulary.json", "merges.txt", "vocabulary.spm")
)
# It is in a folder while the files are being replaced one by one.
UNFINISHED = "tokenizer.unfinished"

# What other programs read in place of tokenizer.json.
TEKKEN_FILES = "tekken*.json"
OTHER_VOCABULARIES = (
    *(name for pair in PAIRS for name in pair),
    *("tokenizer.model", "tokenizer.model.v*", "tiktoken.model", TEKKEN_FILES),
    *("spiece.model", "sentencepiece.model", "sentencepiece.bpe.model"),
)

# In order of precedence.
_MAIN_FILES = (
    ("tokenizer.json",),
    *PAIRS,
    (TEKKEN_FILES,),
    ("tokenizer.model",),
    ("*.tiktoken",),
    ("*.model",),
    ("*.model.v*",),
    ("*.gguf",),
)


def files_in(folder: Path) -> dict[str, Path]:
    """Those that a tokenizer may need, by their paths within the folder."""
    paths = [*folder.iterdir(), *folder.glob(f"{NAMED_TEMPLATES}/*")]
    return {path.relative_to(folder).as_posix(): path for path in paths if not path.is_dir()}


def belongs_to_its_folder(path: Path) -> bool:
    """Whether the side files around a file are about it: it has a usual name, or no rival."""
    if path.suffix.lower() == ".gguf":  # It holds everything, and lies among other models.
        return False
    if any(path.name.lower() in names for names in _MAIN_FILES):
        return True
    with suppress(ValueError, OSError):
        return main_files(files_in(path.parent)) == [path.name]
    return False


def main_files(names: Iterable[str]) -> list[str]:
    """The one or two files among `names` that hold the vocabulary and the merges, if any."""
    names = sorted(name for name in names if "/" not in name and not name.startswith("."))
    for patterns in _MAIN_FILES:
        found = [matching(names, pattern) for pattern in patterns]
        if all(found):
            if several := next((files for files in found if len(files) > 1), None):
                raise ValueError(f"Each of {', '.join(several)} may be the tokenizer. Name one.")
            return [files[0] for files in found]
    return []


def needed_files(names: Iterable[str]) -> list[str]:
    """What to download of a repository."""
    names = list(names)
    main = main_files(name for name in names if not name.lower().endswith(".gguf"))
    if not main and matching(names, "*.gguf"):
        raise ValueError(
            "Its tokenizer is in a GGUF file, with the weights. Download that and pass its path."
        )
    others = [name for name in names if name.lower() in SIDE_FILES + PRESET_ASSETS]
    return main and main + others + matching(names, f"{NAMED_TEMPLATES}/*.jinja")


def matching(names: Iterable[str], pattern: str) -> list[str]:
    """The names that match in any letter case. An exact match beats the others."""
    found = [name for name in names if fnmatchcase(name.lower(), pattern)]
    return [pattern] if pattern in found else found
