"""Which special tokens a folder names, and in what order, as transformers combines its files."""

from typing import NamedTuple

from keras_bpe.formats.classes import TokenizerClass
from keras_bpe.formats.side_files import LIST_KEYS, USUAL_ROLES, SideFile, SideFiles
from keras_bpe.spec.description import AddedToken

_ADDITIONAL, _EXTRA = LIST_KEYS
CLASS_DEFAULTS = "the defaults of its class"


class Name(NamedTuple):
    """A token that a file names. `None` says that the role has none."""

    token: AddedToken | None
    file: str


def roles_of(sides: SideFiles, main: SideFile, kind: TokenizerClass) -> dict[str, Name]:
    """By role, in the order in which new tokens get their ids."""
    config, token_map = sides.config, sides.token_map
    defaults = {role: AddedToken(text) if text else None for role, text in kind.tokens.items()}
    # Roles beyond the usual seven come in two rounds, and the second wins.
    plain = {role: config.roles[role] for role in config.plain_roles if role not in USUAL_ROLES}
    sources = [
        (main.name, main.roles),
        (CLASS_DEFAULTS, defaults),
        (config.name, {role: token for role, token in config.roles.items() if role not in plain}),
        (token_map.name, token_map.roles),
        (config.name, plain | (config.roles_in_list or {})),
        (token_map.name, token_map.roles_in_list or {}),
    ]
    names = {role: Name(token, file) for file, roles in sources for role, token in roles.items()}
    return {role: names[role] for role in dict.fromkeys([*USUAL_ROLES, *names]) if role in names}


def listed_in(sides: SideFiles, has_own_list: bool) -> list[Name]:
    """The special tokens without a role.

    The list under the newer key hides the one under the older key, and so do the control pieces
    that a SentencePiece model lists itself. The config's older list may stand in for the newer.
    """

    def names(file: SideFile, key: str) -> list[Name] | None:
        return [Name(token, file.name) for token in file.lists[key]] if key in file.lists else None

    config, token_map = sides.config, sides.token_map
    newer, older = names(config, _EXTRA), names(config, _ADDITIONAL)
    if older is not None and not (newer or config.roles_in_list):
        newer, older = older, None
    if _ADDITIONAL in token_map.lists:
        older = names(token_map, _ADDITIONAL)
    if token_map.roles_in_list is not None:
        newer = None
    elif (more := names(token_map, _EXTRA)) is not None:
        newer = (newer or []) + more
    return newer if newer is not None else [] if has_own_list else older or []
