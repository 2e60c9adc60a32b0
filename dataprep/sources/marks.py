"""The columns by which data marks a row as not for training: an internal note, or a test row."""

import re
from collections.abc import Callable, Collection, Iterable
from typing import NamedTuple

import numpy as np

from dataprep.core import reasons
from dataprep.core.arrays import Strings
from dataprep.core.ragged import Mask
from dataprep.core.wording import quoted
from dataprep.options import ALL_SPLITS, ReadOptions
from dataprep.sources.mapping.columns import ColumnLookup, normalized
from dataprep.sources.mapping.privacy import is_private, private_columns
from dataprep.sources.splits import split_of_cell, standard_name

_SPLIT_COLUMN = re.compile(r"(data_?|dataset_?|train_test_)?(split|partition)(_?name)?")


class Marked(NamedTuple):
    """What the marks say of a part's records."""

    # The reason for which each of these records is left out.
    left_out: dict[int, str]
    in_validation: Mask


class Marks(NamedTuple):
    """Names of columns, as the input spells them."""

    private: tuple[str, ...] = ()
    split: str | None = None

    @classmethod
    def among(
        cls, names: Iterable[str], options: ReadOptions, filtered_by: Collection[str]
    ) -> "Marks":
        """A filter that reads one of these columns says itself which rows are wanted."""
        if not options.needs_answers:  # every row of a test set is excluded
            return cls()
        known = ColumnLookup(list(names), options).names
        unasked = [name for name in known if name not in filtered_by]
        splits = [name for name in unasked if _SPLIT_COLUMN.fullmatch(normalized(name))]
        reads_one_split = bool(splits) and options.dataset_split != ALL_SPLITS
        return cls(tuple(private_columns(unasked)), splits[0] if reads_one_split else None)

    @property
    def names(self) -> list[str]:
        return [*self.private, self.split] if self.split else list(self.private)

    def read(
        self, cells_of: Callable[[str], Strings], count: int, wanted: str | None, holds_out: bool
    ) -> Marked:
        """Rows of the split `wanted` stay, and all rows if that is None. With `holds_out`, so do
        those of the validation split."""
        left_out: dict[int, str] = {}
        in_validation = np.zeros(count, bool)
        if self.split and wanted:
            for value, rows in _rows_by_value(cells_of(self.split), _names_a_split):
                split = split_of_cell(value)
                if value.casefold() == wanted.casefold():
                    continue
                if split == "validation" and holds_out:
                    in_validation[rows] = True
                elif split != standard_name(wanted):
                    reason = f"{reasons.OTHER_SPLIT}: {quoted([self.split])} says {split}"
                    left_out |= dict.fromkeys(rows, reason)
        for name in self.private:
            for _, rows in _rows_by_value(cells_of(name), lambda cell: is_private({name: cell})):  # noqa: B023 (used at once)
                left_out |= dict.fromkeys(rows, f"{reasons.PRIVATE} by {quoted([name])}")
        return Marked(left_out, in_validation)


def _names_a_split(value: str) -> bool:
    return split_of_cell(value) is not None


def _rows_by_value(cells: Strings, is_mark: Callable[[str], bool]) -> list[tuple[str, list[int]]]:
    """Each distinct value that is a mark, with the rows that have it."""
    coded = cells.array.dictionary_encode()
    codes = coded.indices.to_numpy()
    values = enumerate(coded.dictionary.to_pylist())
    return [(v, np.flatnonzero(codes == code).tolist()) for code, v in values if is_mark(v)]
