"""Character classes that the references have built in, written out as patterns."""

import re

# `\w` in Rust's regex crate, which tiktoken and the Whitespace pre-tokenizer use.
WORD_MEMBERS = (
    r"\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200C}\x{200D}"
    r"\x{24B6}-\x{24E9}\x{1F130}-\x{1F149}\x{1F150}-\x{1F169}\x{1F170}-\x{1F189}"
)

_NEWER_PUNCTUATION = (
    "61D 9FD A76 C77 C84 1B4E-1B4F 1B7D-1B7F 2E43-2E4F 2E52-2E5D 10D6E 10EAD 10F55-10F59 "
    "10F86-10F89 113D4-113D5 113D7-113D8 1144B-1144F 1145A-1145B 1145D 11660-1166C 116B9 1183B "
    "11944-11946 119E2 11A3F-11A46 11A9A-11A9C 11A9E-11AA2 11B00-11B09 11BE1 11C41-11C45 "
    "11C70-11C71 11EF7-11EF8 11F43-11F4F 11FFF 12FF1-12FF2 16D6D-16D6F 16E97-16E9A 16FE2 1E5FF "
    "1E95E-1E95F"
)
# The Punctuation pre-tokenizer goes by an old Unicode version, and adds ASCII's symbols.
PUNCTUATION = (
    r"[^\P{P}"
    + re.sub(r"(\w+) ?", r"\\x{\1}", _NEWER_PUNCTUATION)
    + r"]|[$+<=>^`|~\x{166D}\x{111C9}]"
)
