"""Finds the classes of characters that tokenizers has built in, by trying every character.

They follow no one version of Unicode: its marks are those of version 9 or before, and its
grapheme clusters those of 17. `python -m tests.support.unicode_tables` writes them.
"""

import tempfile
from pathlib import Path

import sentencepiece
from tokenizers import normalizers

from keras_bpe.plumbing.protobuf import Message
from keras_bpe.spec.characters import CODE_POINTS, CharSet

CHARACTERS = [chr(point) for point in range(CODE_POINTS) if not 0xD800 <= point < 0xE000]
ACUTE, JOINER, KA, VIRAMA, QA = "\u0301", "\u200d", "\u0915", "\u094d", "\u0958"
LEAD, VOWEL, FINAL = "\u1100", "\u1161", "\u11a8"


def derive():
    sets = _of_normalizers() | _of_graphemes()
    return {name: list(CharSet.of("".join(members)).edges) for name, members in sets.items()}


def compiled_map(rules):
    """Has sentencepiece compile a dict of replacements, or one of its built-in rules by name."""
    if isinstance(rules, str):
        normalizer = sentencepiece.SentencePieceNormalizer(rule_name=rules)
    else:
        with tempfile.TemporaryDirectory() as folder:
            normalizer = sentencepiece.SentencePieceNormalizer(rule_tsv=rule_file(rules, folder))
    # Not by sentencepiece's own schema, which clashes with transformers' copy of it.
    return Message(normalizer.serialized_normalizer_spec()).data(2)


def rule_file(rules, folder):
    def spelled(text):
        return " ".join(f"{ord(character):X}" for character in text)

    path = Path(folder, "rules.tsv")
    path.write_text("".join(f"{spelled(key)}\t{spelled(entry)}\n" for key, entry in rules.items()))
    return str(path)


def _of_normalizers():
    def changes(normalizer):
        results = zip(CHARACTERS, map(normalizer.normalize_str, CHARACTERS), strict=True)
        return {character: result for character, result in results if result != character}

    def becoming(content, changed):
        return [character for character, result in changed.items() if result == content]

    cleaned = changes(normalizers.BertNormalizer(True, False, False, False))
    stripped = changes(normalizers.BertNormalizer(False, False, True, False))
    for_nmt = changes(normalizers.Nmt())
    return {
        "bert_control": becoming("", cleaned),
        "bert_whitespace": becoming(" ", cleaned),
        "han": changes(normalizers.BertNormalizer(False, True, False, False)),
        "nonspacing_marks": becoming("", stripped),
        "marks": changes(normalizers.StripAccents()),
        "nmt_control": becoming("", for_nmt),
        "nmt_whitespace": becoming(" ", for_nmt),
    }


def _of_graphemes():
    """A key that starts a short cluster swallows its accent. Within a cluster it does not."""
    keys = ["A", "™", "\u0300", QA, LEAD, VOWEL, FINAL]
    normalize = normalizers.Precompiled(compiled_map(dict.fromkeys(keys, "x"))).normalize_str

    def joining(form, among):
        """The characters that, in place of `{}`, put the last one into the cluster before it."""
        return {c for c in among if normalize(form.format(c) + ACUTE).endswith(ACUTE)}

    attaching = {c for c in CHARACTERS if normalize("A" + c) == "x"}
    prepend = joining("{}A", CHARACTERS)
    others = set(CHARACTERS) - attaching - prepend
    jamo = others - set(map(chr, range(0xAC00, 0xD7A4)))
    lead = joining("{}" + LEAD, jamo)
    vowel = joining("{}" + VOWEL, jamo) - lead
    return {
        # The sign before it joins anything but a control character, and makes the cluster long.
        "grapheme_control": others - joining("\U000110bd{}\u0300", others),
        "grapheme_prepend": prepend,
        "grapheme_attaching": attaching,
        "grapheme_extend": joining("™{}" + JOINER + "™", attaching),
        "grapheme_pictograph": joining("{}" + JOINER + "™", others),
        "grapheme_consonant": joining("{}" + VIRAMA + QA, others),
        "grapheme_linker": joining(KA + "{}" + QA, attaching),
        "grapheme_in_conjunct": joining(KA + VIRAMA + "{}" + QA, attaching),
        "hangul_l": lead,
        "hangul_v": vowel,
        "hangul_t": joining("{}" + FINAL, jamo) - vowel,
    }
