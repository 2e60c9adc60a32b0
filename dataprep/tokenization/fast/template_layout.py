"""What a template puts around the slots of a skeleton, found by rendering it with probes."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.ragged import Ints
from dataprep.core.rows import TextFormat
from dataprep.tokenization.fast import probes, skeletons
from dataprep.tokenization.fast.bulk_tokens import span_table
from dataprep.tokenization.fast.probes import ToolText
from dataprep.tokenization.fast.skeletons import Skeleton
from dataprep.tokenization.masking import Rendered
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.templates import UnusableRow
from dataprep.tokenization.vocabulary import Vocabulary, any_of

# The ways in which a template may print a slot: as it is, or inside a JSON string.
SPELLINGS: tuple[Callable[[str], str], ...] = (
    str,
    lambda text: json.encoder.encode_basestring(text)[1:-1],
    lambda text: json.encoder.encode_basestring_ascii(text)[1:-1],
)


@dataclass(frozen=True)
class TemplateLayout:
    """A template's rendering of one skeleton, with the slots left open."""

    # The rendering in pieces. A number n stands for the nth place where a slot is printed.
    text_format: TextFormat
    # For each of those places, the slot and its index in `SPELLINGS`.
    slots: Ints
    spellings: Ints
    # A `span_table`, and the row's width, if every slot were empty.
    spans: Ints
    width: int
    # For each edge of a span, how many of the places come before it.
    places_before: Ints
    # The ids that come before those of `text_format`: a BOS, or the template's own system message.
    prefix: Ints
    notes: int


class _Place(NamedTuple):
    slot: int
    spelling: int
    # Where it is in the rendering with mild probes.
    start: int
    end: int


class LayoutMaker:
    def __init__(
        self,
        reference: ReferenceEncoder,
        vocabulary: Vocabulary,
        tool_text: Callable[[Any], ToolText],
    ) -> None:
        self._reference, self._vocabulary, self._tool_text = reference, vocabulary, tool_text

    @cached_property
    def _harsh_text(self) -> str:
        return probes.harsh_text(self._reference)

    def layout(self, skeleton: Skeleton) -> TemplateLayout | None:
        """None where the template refuses such rows, or does more than fill in their slots."""
        reference, template = self._reference, self._reference.template
        tool_text = partial(self._tool_text, skeleton[2])
        mild = probes.Mild(tool_text)
        try:
            conversation = skeletons.filled(skeleton, mild)
            rendered = reference.locate(conversation)
            harsh, tiny = (
                probes.Harsh(tool_text, self._harsh_text),
                probes.Tiny(tool_text, conversation.tools),
            )
            harsh_text, tiny_text = (
                template.render(template.adapted(skeletons.filled(skeleton, filler)))
                for filler in (harsh, tiny)
            )
        except UnusableRow:
            return None
        places = _places(rendered.text, harsh_text, mild.printed, harsh.printed)
        if places is None or reference.guard.has_hidden(rendered.text):
            return None
        if _refilled(rendered.text, places, tiny.printed) != tiny_text:
            return None
        spans = span_table(rendered.spans, conversation.messages)
        starts, ends = (np.array([place[side] for place in places], np.int64) for side in (2, 3))
        places_before = np.searchsorted(ends, spans[:, :3], "right")
        is_inside_a_slot = np.searchsorted(starts, spans[:, :3], "left") != places_before
        if is_inside_a_slot.any() or not mild.needed <= {place.slot for place in places}:
            return None
        roles = [message["role"] for message in conversation.messages]
        return self._measured(rendered, roles, places, spans, places_before)

    def _measured(
        self,
        rendered: Rendered,
        roles: list[str],
        places: list[_Place],
        spans: Ints,
        places_before: Ints,
    ) -> TemplateLayout:
        """Spans are measured in token widths, since the tokenizer may add or strip a space."""
        text, vocabulary = rendered.text, self._vocabulary
        [(ids, offsets)] = self._reference.guard.encode([text])
        widths, chars = vocabulary.widths[ids], spans[:, :3]
        fixed = self._fixed_opening(
            text, ids, offsets, min([chars.min(), *(p.start for p in places)])
        )
        widths[:fixed], done = 0, int(offsets[fixed, 0]) if fixed else 0
        text_format: list[str | int] = []
        for number, place in enumerate(places):
            text_format += text[done : place.start], number
            done = place.end
        ends = np.cumsum(widths)
        first = np.searchsorted(offsets[:, 1], chars[:, :1], "right")
        last = np.searchsorted(offsets[:, 0], chars[:, 1:], "left") - 1
        starts = ends[first] - widths[first] + chars[:, :1] - offsets[first, 0]
        edges = np.hstack([starts, ends[last] - (offsets[last, 1] - chars[:, 1:])])
        filled = np.cumsum([0, *(vocabulary.width_of(text[p.start : p.end]) for p in places)])
        return TemplateLayout(
            [piece for piece in (*text_format, text[done:]) if piece != ""],
            np.array([place.slot for place in places], np.int64),
            np.array([place.spelling for place in places], np.int64),
            np.hstack([edges - filled[places_before], spans[:, 3:]]),
            int(ends[-1] - filled[-1]),
            places_before,
            np.concatenate([self._reference.prefix(roles, text), ids[:fixed]]),
            rendered.notes,
        )

    def _fixed_opening(self, text: str, ids: Ints, offsets: Ints, first_slot: int) -> int:
        """How many opening tokens are the same in every row, and so need no engine. They are those
        before the last special token that precedes the slots, since no merge crosses that token."""
        added, ahead = self._vocabulary.added, ids[offsets[:, 1] <= first_slot].tolist()
        specials = [i for i, id_ in enumerate(ahead) if id_ in added and added[id_].special]
        if count := max(specials, default=0):
            [(rest, _)] = self._reference.guard.encode([text[offsets[count, 0] :]])
            return count if np.array_equal(rest, ids[count:]) else 0
        return 0


def _places(
    text: str, check: str, mild: dict[int, str], harsh: dict[int, str]
) -> list[_Place] | None:
    """Where the mild probes are in `text`. None unless `check` is the same with the harsh ones."""
    slot_of = {spell(probe): slot for slot, probe in mild.items() if probe for spell in SPELLINGS}
    places, done, checked = [], 0, 0
    for found in any_of(slot_of).finditer(text):
        slot, glue = slot_of[found[0]], text[done : found.start()]
        for spelling, spell in enumerate(SPELLINGS):
            expected = glue + spell(harsh[slot])
            if spell(mild[slot]) == found[0] and check.startswith(expected, checked):
                places.append(_Place(slot, spelling, *found.span()))
                done, checked = found.end(), checked + len(expected)
                break
        else:
            return None
    return places if check[checked:] == text[done:] else None


def _refilled(text: str, places: list[_Place], printed: dict[int, str]) -> str:
    pieces, done = list[str](), 0
    for slot, spelling, start, end in places:
        pieces += text[done:start], SPELLINGS[spelling](printed[slot])
        done = end
    return "".join(pieces) + text[done:]
