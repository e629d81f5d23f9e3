"""What a `Tokenizer` is made of, for the rest of the package. Users see none of it."""

from dataclasses import dataclass

import numpy as np

from keras_bpe.core.marker_check import MarkerCheck
from keras_bpe.core.options import AllowedSpecial, Settings, allowed_tokens, required_id
from keras_bpe.engines.choice import Engines
from keras_bpe.engines.interface import Engine, SingleCalls, TracedEngine
from keras_bpe.spec.description import Slot, Spec
from keras_bpe.spec.layout import Layout, Need, framed
from keras_bpe.spec.lazy import computed_once


@dataclass(frozen=True, eq=False)
class Setup:
    """A Spec, its engines and the settings. `allowed_special=None` means that of the settings."""

    spec: Spec
    engines: Engines
    settings: Settings

    @computed_once
    def direct(self) -> Engine:
        return self.engines.direct(self.settings.engine)

    @property
    def traced(self) -> TracedEngine:
        return self.engines.traced(self.settings.engine)

    @computed_once
    def layout(self) -> Layout:
        return self._layout(pair=False)

    @computed_once
    def pair_layout(self) -> Layout:
        return self._layout(pair=True)

    @property
    def pad_id(self) -> int | None:
        takes_end = self.spec.pad_id is None and self.settings.pad_with_end_token
        return self.spec.end_id if takes_end else self.spec.pad_id

    def slots(self, pair: bool) -> tuple[Slot, ...]:
        spec, settings = self.spec, self.settings
        template = spec.template if settings.add_special_tokens else spec.template.bare()
        start_id = required_id("start", settings.add_start_token, spec.start_id)
        end_id = required_id("end", settings.add_end_token, spec.end_id)
        return framed(template.pair if pair else template.single, start_id, end_id)

    def allowed_mask(self, allowed_special: AllowedSpecial | None = None) -> np.ndarray:
        """For each added token, whether it may match."""
        if allowed_special is None:
            return self._allowed
        return self.engines.tables.allowed_mask(allowed_tokens(self.spec, allowed_special))

    def marker_check(self, allowed_special: AllowedSpecial | None = None) -> MarkerCheck | None:
        """The check that a text's ids must pass before a model gets them, if there is one."""
        setting = self.settings.allowed_special if allowed_special is None else allowed_special
        is_auto = isinstance(setting, str) and setting == "auto"
        return self.markers if is_auto and self.markers.markers else None

    @computed_once
    def markers(self) -> MarkerCheck:
        """A caller who names a marker in `unsplittable_tokens` wants its id."""
        named = self.settings.unsplittable_tokens
        refused = {marker: id for marker, id in self.spec.marker_ids.items() if marker not in named}
        return MarkerCheck(refused, len(self.spec.tokens))

    def need(self, layout: Layout, allowed_special: AllowedSpecial | None = None) -> Need | None:
        """For rows of whole texts, without spans or windows. `None` stands for all tokens."""
        checks_markers = self.marker_check(allowed_special) is not None
        if layout.needed_tokens is None or (checks_markers and self._normalizes_markers):
            return None
        return Need(layout.needed_tokens, layout.truncation_side, checks_markers)

    def single_calls(self, allowed_special: AllowedSpecial | None) -> SingleCalls:
        if allowed_special is not None and not isinstance(allowed_special, str):
            return self._single_calls(allowed_special)
        if allowed_special not in self._calls_by_name:
            self._calls_by_name[allowed_special] = self._single_calls(allowed_special)
        return self._calls_by_name[allowed_special]

    @computed_once
    def usual_calls(self) -> SingleCalls:
        """`single_calls(None)` without a call, whose time `encode` of one line would notice."""
        return self.single_calls(None)

    @computed_once
    def _calls_by_name(self) -> dict[str | None, SingleCalls]:
        return {}

    def _single_calls(self, allowed_special: AllowedSpecial | None) -> SingleCalls:
        markers, need = self.marker_check(allowed_special), self.need(self.layout, allowed_special)
        refused = list(markers.markers) if markers else []
        return self.direct.single_calls(self.allowed_mask(allowed_special), need, refused)

    @computed_once
    def _normalizes_markers(self) -> bool:
        """Whether a marker can be spelled otherwise, so that a search of raw text would miss it."""
        markers = (
            token for token in self.spec.added_tokens if token.content in self.spec.marker_ids
        )
        return bool(self.spec.normalizers) and any(token.normalized for token in markers)

    @computed_once
    def _allowed(self) -> np.ndarray:
        return self.allowed_mask(self.settings.allowed_special)

    def _layout(self, pair: bool) -> Layout:
        names = "truncation_side", "padding_side", "truncation", "padding", "pad_to_multiple_of"
        manner = {name: getattr(self.settings, name) for name in names}
        return Layout(self.slots(pair), self.settings.sequence_length, self.pad_id or 0, **manner)
