"""Sort a chunk's rows by their skeletons."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property, lru_cache
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.ragged import Ints, Mask
from dataprep.core.rows import ROLE_NAMES, Extras, Turns
from dataprep.support.aliases import Json
from dataprep.tokenization.fast import skeletons
from dataprep.tokenization.fast.probes import ToolText
from dataprep.tokenization.fast.skeletons import Skeleton, SkeletonMaker
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.vocabulary import Vocabulary

# Tools that this share of a chunk's rows have become part of the skeleton. Where the tools open the
# row, their tokens then need no engine.
_COMMON_TOOLS = 0.1


class Groups(NamedTuple):
    rows: dict[Skeleton, Ints]
    # The texts of all slots. A row's follow each other, from its first.
    slots: Strings
    first_slots: Ints
    # For each slot, by how much its `Vocabulary.width_of` is less than its length.
    shortfalls: Ints


class Grouper:
    def __init__(
        self, reference: ReferenceEncoder, vocabulary: Vocabulary, is_stripped: bool
    ) -> None:
        self._reference, self._vocabulary, self._is_stripped = reference, vocabulary, is_stripped
        self.tool_text = lru_cache(maxsize=64)(
            lambda args: ToolText(reference.template, args and json.loads(args[1]))
        )

    @cached_property
    def _maker(self) -> SkeletonMaker:
        return SkeletonMaker(self._reference.template, self._reference.literals)

    def group(self, turns: Turns, extras: Mapping[int, Extras], wanted: Mask) -> Groups:
        texts = turns.texts
        has_a_literal = texts.holds_any(self._reference.literals, any_case=True)
        is_simple = ~has_a_literal & (texts.byte_counts > 0)
        if not self._is_stripped:
            is_simple &= texts.stripped().byte_counts == texts.byte_counts
        is_plain = turns.sum_by_row(~is_simple) == 0
        is_plain[list(extras)] = False
        groups: dict[Skeleton, Any] = {}
        if (is_chosen := wanted & is_plain).any():
            for roles, rows in turns.rows_by_roles.items():
                if len(rows := rows[is_chosen[rows]]):
                    groups[skeletons.plain_skeleton(roles)] = rows
        first_slots = turns.roles.offsets[:-1]
        if not len(others := np.flatnonzero(wanted & ~is_plain)):
            return Groups(groups, texts, first_slots, np.zeros(len(texts), np.int64))
        rich = self._one_by_one(turns, extras, others, is_simple)
        first_slots = first_slots.copy()
        first_slots[others] = rich.first_slots + len(texts)
        for skeleton, rows in rich.rows.items():
            groups[skeleton] = np.r_[groups[skeleton], rows] if skeleton in groups else rows
        shortfalls = np.r_[np.zeros(len(texts), np.int64), rich.shortfalls]
        return Groups(groups, Strings.chained([texts, rich.slots]), first_slots, shortfalls)

    def _one_by_one(
        self, turns: Turns, extras: Mapping[int, Extras], rows: Ints, is_simple: Mask
    ) -> Groups:
        """Here `first_slots` has an entry for each of `rows` only."""
        texts, simple = turns.texts.decoded, is_simple.tolist()
        roles = [ROLE_NAMES[code] for code in turns.roles.values.tolist()]
        edges, take_apart = turns.roles.offsets.tolist(), self._maker.messages
        groups: dict[Skeleton, list[int]] = defaultdict(list)
        slots, first_slots, shortfalls = list[str](), [], {}
        # Rows that have the same tools mostly have the very same list.
        uses = Counter(id(row.tools) for row in extras.values())
        shapes: dict[tuple[int, Any], Any] = {}
        none: tuple[Iterable[Json], None, None] = repeat({}), None, None
        for row in rows.tolist():
            (fields, tools, args), own = extras.get(row, none), slice(edges[row], edges[row + 1])
            messages, values = take_apart(roles[own], texts[own], simple[own], fields, bool(args))
            args_shape, tools_shape = args and self._template_args(args), None
            if tools:
                if (key := (id(tools), args_shape)) not in shapes:
                    is_common = uses[id(tools)] > max(_COMMON_TOOLS * len(turns), 1)
                    shapes[key] = self._tools(tools, args_shape, is_common)
                tools_shape, text, shortfall = shapes[key]
                if tools_shape is None:
                    tools_shape = skeletons.TOOLS, len(values)
                    shortfalls[len(slots) + len(values)] = shortfall
                    values.append(text)
            groups[messages, tools_shape, args_shape or None].append(row)
            first_slots.append(len(slots))
            slots += values
        by_slot = np.zeros(len(slots), np.int64)
        by_slot[list(shortfalls)] = list(shortfalls.values())
        arrays: dict[Skeleton, Ints] = {key: np.array(found) for key, found in groups.items()}
        return Groups(arrays, Strings.of(slots), np.array(first_slots), by_slot)

    def _template_args(self, args: Json) -> Any:
        """The value of one that the template doesn't read can't matter."""
        read = self._reference.template.variables
        return skeletons.constant({k: v if k in read else None for k, v in args.items()})

    def _tools(self, tools: list[Json], args_shape: Any, is_common: bool) -> tuple[Any, str, int]:
        """The tools as a constant, or else None with their slot's text and its shortfall."""
        text = None if is_common else self.tool_text(args_shape or None).of(tools)
        guard = self._reference.guard
        # The special tokens in that text must all be the template's own.
        if text is None or (guard.finds(text) and guard.hide(tools) != tools):
            return skeletons.constant(tools), "", 0
        return None, text, len(text) - self._vocabulary.width_of(text)
