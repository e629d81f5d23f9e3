"""Combines what a folder's files say about tokens and their use. docs/formats.md has the rules."""

from dataclasses import replace
from typing import Any

from keras_bpe.formats import conventions, naming
from keras_bpe.formats.classes import TokenizerClass
from keras_bpe.formats.ledger import Ledger
from keras_bpe.formats.loaded import Format, Loaded, disagreement
from keras_bpe.formats.naming import Name
from keras_bpe.formats.side_files import ROLE_KEYS, SideFile, SideFiles
from keras_bpe.spec import steps
from keras_bpe.spec.description import AddedToken, Preferences, Spec

_WITH_A_TEMPLATE = (Format.TOKENIZER_JSON, Format.GGUF, Format.PRESET)


def with_side_files(
    loaded: Loaded, sides: SideFiles, main: SideFile, kind: TokenizerClass
) -> Loaded:
    """Returns `loaded` with what its side files and its class add. `main` is its own settings."""
    names = naming.roles_of(sides, main, kind)
    loaded = conventions.with_prefix_space(loaded, sides.config, kind)
    loaded = _with_tokens(loaded, sides, names, kind)
    loaded = conventions.with_mistral_regex(loaded, sides)
    roles: dict[str, Any] = {
        f"{role}_id": _choose_role(role, loaded, names, sides, main) for role in ROLE_KEYS
    }
    spec = replace(loaded.spec, **roles)
    named_ids = {role: spec.ids[name.token.content] for role, name in names.items() if name.token}
    if kind.template or loaded.sources["format"] not in _WITH_A_TEMPLATE:
        ids = {role: id for role, id in loaded.spec.role_ids.items() if role not in names}
        template = conventions.template_of(spec, ids | named_ids, sides.config, kind)
        spec = replace(spec, template=template)
    templates = _choose_chat_templates(loaded, sides)
    default = templates.pop("default", None)
    preferences = _preferences(spec, sides, main, kind, named_ids)
    known = named_ids.keys() | loaded.spec.role_ids.keys()
    guessed = (role for role in spec.role_ids if role not in known)
    preferences = replace(
        preferences, named_templates=templates, guessed_roles=tuple(guessed) if default else ()
    )
    spec = replace(spec, chat_template=default, preferences=preferences)
    return replace(loaded, spec=spec, row_options=sides.config.row_options)


def _with_tokens(
    loaded: Loaded, sides: SideFiles, roles: dict[str, Name], kind: TokenizerClass
) -> Loaded:
    config, has_pieces = sides.config, loaded.sources["format"] == Format.SENTENCEPIECE
    names = [*roles.values(), *naming.listed_in(sides, has_own_list=has_pieces)]
    special = {name.token.content for name in names if name.token}
    ledger = Ledger(_with_renamed_pieces(loaded, config))
    # SentencePiece's dummy prefix is no part of a token, though it is a normalizer here.
    is_raw = has_pieces and steps.Prepend in map(type, loaded.spec.normalizers)
    for file in config, sides.added_tokens:
        for token in sorted(file.numbered or (), key=lambda token: token.id or 0):
            if is_raw or (file is not config and token.content in special):
                token = replace(token, normalized=False)
            ledger.number(token, file.name, overrides=file is config)
    for named, file_name in dict(names).items():  # A name that is repeated keeps its place.
        if named:
            token = AddedToken(named.content) if kind.resets_flags else named
            token = replace(token, normalized=False) if is_raw else token
            ledger.name(token, file_name, overrides=kind.resets_flags)
    return ledger.result()


def _with_renamed_pieces(loaded: Loaded, config: SideFile) -> Loaded:
    """A config may put a spare piece of SentencePiece to use, by a name such as `<|im_end|>`."""
    spec, model = loaded.spec, loaded.spec.model
    needed = {model.unknown_id, *model.fallback_ids}  # These and single characters spell all text.
    renamed = {
        token.id: token
        for token in config.numbered or ()
        if token.id is not None
        and token.id < len(model.tokens)
        and token.content not in spec.ids
        and token.id not in needed
        and len(model.tokens[token.id]) > 1
    }
    if not renamed or loaded.sources["format"] != Format.SENTENCEPIECE:
        return loaded
    tokens = (renamed[id].content if id in renamed else old for id, old in enumerate(model.tokens))
    model = replace(model.without_merges_into(renamed), tokens=tuple(tokens))
    added = (*(token for token in spec.added_tokens if token.id not in renamed), *renamed.values())
    return replace(loaded, spec=replace(spec, model=model, added_tokens=added))


def _preferences(
    spec: Spec, sides: SideFiles, main: SideFile, kind: TokenizerClass, named_ids: dict[str, int]
) -> Preferences:
    config, own = sides.config, spec.preferences
    ends = list(own.end_ids)
    for file in sides.generation_config, sides.model_config, config:
        ids = file.role_ids.get("end", [])
        # A list that lacks the end token may be left over from another tokenizer.
        ends += ids if spec.end_id in ids else [id for id in ids if id in spec.added_ids]
    markers = (spec.ids[text] for text in config.markers + main.markers if text in spec.ids)
    first_keys = [key for key, *_ in ROLE_KEYS.values()]
    others = {role: id for role, id in named_ids.items() if role not in first_keys}
    by_class = own.padding_side if kind.padding_side == "right" else kind.padding_side
    return replace(
        own,
        split_special_tokens=config.split_special_tokens or own.split_special_tokens,
        padding_side=config.padding_side or main.padding_side or by_class,
        truncation_side=config.truncation_side or main.truncation_side or own.truncation_side,
        end_ids=tuple(id for id in dict.fromkeys(ends) if _has_token(spec, id)),
        other_roles={**own.other_roles, **others},
        marker_ids=tuple(sorted({*own.marker_ids, *markers})),
        allowed_special=config.allowed_special or own.allowed_special,
        model_max_length=config.model_max_length or own.model_max_length,
    )


def _choose_chat_templates(loaded: Loaded, sides: SideFiles) -> dict[str, str]:
    files = sides.jinja_files, sides.config, sides.template_json
    if not (claims := [file for file in files if file.chat_templates]):
        own = {"default": loaded.spec.chat_template, **loaded.spec.preferences.named_templates}
        return {name: source for name, source in own.items() if source}
    winner, *others = claims
    loaded.sources["chat template"] = winner.name
    loaded.conflicts += [
        f"{winner.name} and {other.name} hold different chat templates. Following {winner.name}."
        for other in others
        if any(
            source.splitlines() != winner.chat_templates.get(name, "").splitlines()
            for name, source in other.chat_templates.items()
        )
    ]
    return dict(winner.chat_templates)


def _choose_role(
    role: str, loaded: Loaded, names: dict[str, Name], sides: SideFiles, main: SideFile
) -> int | None:
    """Returns the id of the token that has `role`, and notes its source and conflicts."""
    spec, (key, *stand_ins) = loaded.spec, ROLE_KEYS[role]

    def named(key: str) -> list[tuple[str, int | None]]:
        token, file = names.get(key, Name(None, ""))
        return [(file, spec.ids[token.content])] if token else []

    is_denied = key in names and names[key].file != naming.CLASS_DEFAULTS
    # Only in our own key does an id stand for an ordinary token. A model's may be left over.
    by_model = [id for id in sides.model_config.role_ids.get(role, []) if id in spec.added_ids]
    claims = [*((sides.config.name, id) for id in sides.config.role_ids.get(role, [])), *named(key)]
    if overruled := main.roles.get(key):
        claims.append((main.name, spec.special_ids.get(overruled.content)))
    if not is_denied:
        claims.append((loaded.sources["vocabulary"], getattr(spec, f"{role}_id")))
    claims += (claim for other in stand_ins for claim in named(other))
    if not is_denied:
        claims += ((sides.model_config.name, id) for id in by_model)
        claims.append(("the usual names", conventions.usual_id(spec, role)))
    source, id = next((claim for claim in claims if _has_token(spec, claim[1])), ("", None))
    if id is not None:
        loaded.sources[f"{role} token"] = source
        if by_model and id not in by_model:
            kept, lost = (f"{spec.tokens[each]!r} ({each})" for each in (id, by_model[0]))
            subject, other = f"The {role} token is", sides.model_config.name
            loaded.conflicts.append(disagreement(subject, kept, source, lost, other))
    return id


def _has_token(spec: Spec, id: int | None) -> bool:
    return id is not None and id < len(spec.tokens) and bool(spec.tokens[id])
