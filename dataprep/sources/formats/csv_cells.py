"""Parse delimited text. The standard library's strict reader defines the result."""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dataprep.core.arrays import Strings
from dataprep.core.conversation import Rejection
from dataprep.core.ragged import as_sequence
from dataprep.core.reasons import Reason
from dataprep.sources.mapping.columns import normalized
from dataprep.sources.mapping.privacy import preview_without_notes
from dataprep.sources.parts import HEADER_AGAIN, LazyRecords, ParsedPart, too_large
from dataprep.sources.streams import CR, LF, FileRange, after_last_line, load, with_lf
from dataprep.support.wording import counted

_QUOTE = ord('"')
_IS_DIGIT = np.isin(np.arange(256), list(b"0123456789"))
_OPEN_QUOTE = Reason(
    "broken-quote",
    "a quote is never closed",
    "Close the quote or, if quotes are only text here, add",
    ("--quoting", "none"),
)
_BROKEN_QUOTE = _OPEN_QUOTE._replace(text="a quote is never closed, or text follows its close")
_QUOTE_THE_CELLS = "Quote the cells that hold the delimiter, or check --delimiter."
_LINE_END = re.compile(rb"\r\n|\r|\n")
_LONE_QUOTE = re.compile(rb'""|(")')


@dataclass(frozen=True)
class Dialect:
    """How a file separates and quotes its cells."""

    delimiter: str
    quoted: bool = True
    # Whether a quote may stand after a space, as in: one, "two, three"
    skips_spaces: bool = False

    def split(
        self, lines: list[str], first: int = 0
    ) -> Iterator[tuple[int, int, list[str] | None]]:
        """Each record's first line, end line and cells. A line that breaks the quoting has no
        cells, and reading goes on with the next, so it can't swallow the rows after it."""
        csv.field_size_limit(2**31 - 1)
        while first < len(lines):
            base = first
            reader = csv.reader(
                (lines[index] + "\n" for index in range(base, len(lines))),
                delimiter=self.delimiter,
                quoting=csv.QUOTE_MINIMAL if self.quoted else csv.QUOTE_NONE,
                skipinitialspace=self.skips_spaces,
                strict=True,
            )
            try:
                for cells in reader:
                    yield first, base + reader.line_num, cells
                    first = base + reader.line_num
            except csv.Error:
                yield first, first + 1, None
                first += 1

    def regular_quotes(self, data: bytes) -> np.ndarray | None:
        """Where the quotes are, if each opens a cell, closes one or is doubled. Then a position
        is inside a cell exactly when an odd number of quotes come before it."""
        array = np.frombuffer(data, np.uint8)
        quotes = np.flatnonzero(array == _QUOTE) if self.quoted else np.empty(0, np.int64)
        borders = np.zeros(256, bool)
        borders[[ord(self.delimiter), LF, CR, _QUOTE]] = True
        before = array[np.maximum(quotes[0::2] - 1, 0)]
        after = array[np.minimum(quotes[1::2] + 1, len(array) - 1)]
        return quotes if borders[before].all() and borders[after].all() else None

    def last_record_end(self, block: bytes) -> int:
        """The end of the last whole record, as `split` would find it."""
        quotes = self.regular_quotes(block)
        if quotes is None:
            return self._walk_to_record_end(block)
        edge = after_last_line(block)
        while edge and (before := int(np.searchsorted(quotes, edge))) % 2:
            edge = after_last_line(block, end=int(quotes[before - 1]))
        return edge

    def _walk_to_record_end(self, block: bytes) -> int:
        borders = self.delimiter.encode() + b"\r\n"
        edge = at = 0
        while (opening := block.find(b'"', at)) >= 0:
            edge = max(edge, after_last_line(block, at, opening))
            at, cell = opening + 1, opening
            while self.skips_spaces and cell > edge and block[cell - 1] == ord(" "):
                cell -= 1
            if cell > edge and block[cell - 1] not in borders:
                continue  # a quote inside a cell, such as an inch mark
            closing = next((m.end() for m in _LONE_QUOTE.finditer(block, at) if m[1]), len(block))
            if closing == len(block):
                return edge
            if block[closing] in borders:
                at = closing
                continue
            line_end = _LINE_END.search(block, edge)
            if line_end is None or line_end.end() == len(block):
                return edge
            edge = at = line_end.end()
        return max(edge, after_last_line(block, at))


@dataclass(frozen=True)
class Table:
    """A table's dialect and header, as the driver found them, for the workers to parse with."""

    dialect: Dialect
    header: list[str]
    wanted: list[str]
    max_row_bytes: int
    has_header: bool = True

    @property
    def width(self) -> int:
        """The cells that a row must have: unnamed columns at the end may be missing."""
        return max(index + 1 for index, name in enumerate(self.header) if name.strip())

    def record(self, cells: tuple[str, ...]) -> dict[str, str]:
        return dict(zip(self.wanted, cells, strict=True))

    def fits(self, cells: list[str], width: int) -> bool:
        return len(cells) == width or (len(cells) > width and not "".join(cells[width:]).strip())

    def is_header(self, cells: list[str] | tuple[str, ...]) -> bool:
        """Whether a row's wanted cells repeat their own names, as where exports were joined."""
        if not self.has_header or len(cells[-1]) > len(self.wanted[-1]) + 8:
            return False
        return all(
            normalized(cell).strip('"') == normalized(name)
            for cell, name in zip(cells, self.wanted, strict=True)
        )

    def may_end_no_row(self, cell: str) -> bool:
        """Whether a last wanted cell could be that of a blank row, or of the header again."""
        name = self.wanted[-1]
        is_name = len(cell) <= len(name) + 8 and normalized(cell).strip('"') == normalized(name)
        return is_name or not cell.strip()

    def look_like_rows(self, lines: list[str]) -> bool:
        """Whether the lines inside a cell are more likely rows that a stray quote took in."""
        width = self.width
        rows = [line.split(self.dialect.delimiter) for line in lines if line]
        return width > 1 and bool(rows) and all(self.fits(cells, width) for cells in rows)

    def has_stray_quote(self, block: bytes) -> bool:
        """Whether the quoted cell that opens in the block's first line goes on in other rows."""
        lines = with_lf(block).split(b"\n", 21)[1:-1]
        return self.look_like_rows([line.decode(errors="replace") for line in lines])

    def may_hold_rows(self, cells: tuple[str, ...]) -> bool:
        """Whether a cell's later lines look like rows. A space after each delimiter means prose."""
        delimiter = self.dialect.delimiter
        for cell in cells:
            last = cell[cell.rfind("\n") :].partition(delimiter)[2]
            if last[:1].strip() and self.look_like_rows(lines := cell.split("\n")[1:]):
                unspaced = rf"(?<!\d){re.escape(delimiter)}\S|{re.escape(delimiter)}[^\s\d]"
                if all(re.search(unspaced, line) for line in lines):
                    return True
        return False


@dataclass(frozen=True)
class TablePart:
    """Whole records of a table, of which the first starts at `line`."""

    table: Table
    data: bytes | FileRange
    line: int

    def parse(self) -> ParsedPart:
        data = self._lines()
        return self._parse_regular(data) or self._parse_any(data)

    def parse_few(self) -> ParsedPart:
        """For a few rows, setting up the arrays takes longer than the `csv` module does."""
        return self._parse_any(self._lines())

    def _lines(self) -> bytes:
        data = with_lf(load(self.data))
        return data if data.endswith(b"\n") else data + b"\n"

    def _parse_regular(self, data: bytes) -> ParsedPart | None:
        """Find the cells by counting quotes, at a quarter of the `csv` module's cost. Returns None
        unless the quotes are regular and every row is whole."""
        table, array = self.table, np.frombuffer(data, np.uint8)
        quotes = table.dialect.regular_quotes(data)
        if quotes is None or len(quotes) % 2 or table.dialect.skips_spaces:
            return None
        newlines = np.flatnonzero(array == LF)
        delimiters = np.flatnonzero(array == ord(table.dialect.delimiter))
        last_lines = np.flatnonzero(np.searchsorted(quotes, newlines) % 2 == 0)
        lines, ends = np.r_[0, last_lines[:-1] + 1], newlines[last_lines]
        starts = np.r_[0, ends[:-1] + 1]
        filled = ends > starts
        lines, last_lines, starts, ends = (a[filled] for a in (lines, last_lines, starts, ends))
        is_text = np.searchsorted(quotes, delimiters) % 2 == 1
        between, gaps = delimiters[~is_text], len(table.header) - 1
        is_even = (np.diff(np.searchsorted(between, ends), prepend=0) == gaps).all()
        if not len(ends) or not is_even or (ends - starts).max() > table.max_row_bytes:
            return None
        # Cell j of row i lies strictly between edges[i, j] and edges[i, j + 1].
        edges = np.column_stack([starts - 1, between.reshape(len(ends), gaps), ends])
        if (np.diff(edges[:, table.width :]) > 1).any():
            return None
        try:
            wanted = (table.header.index(name) for name in table.wanted)
            columns = [_cells(data, quotes, edges[:, j] + 1, edges[:, j + 1]) for j in wanted]
        except ValueError:
            return None

        def cells(row: int) -> tuple[str, ...]:
            return tuple(column[row] for column in columns)

        # Blank rows and repeated headers both have a last cell no longer than a name.
        short = np.flatnonzero(columns[-1].byte_counts <= 4 * (len(table.wanted[-1]) + 8))
        last_cells = columns[-1].take(short).array.dictionary_encode()
        is_suspect = list(map(table.may_end_no_row, last_cells.dictionary.to_pylist()))
        for row in short[np.array(is_suspect, bool)[last_cells.indices.to_numpy()]].tolist():
            if not "".join(picked := cells(row)).strip() or table.is_header(picked):
                return None
        parsed = ParsedPart(
            as_sequence(lines + self.line),
            as_sequence(last_lines + self.line),
            LazyRecords(len(ends), lambda row: table.record(cells(row))),
            lambda: pa.table(dict(zip(table.wanted, (c.array for c in columns), strict=True))),
        )
        # A cell can hold swallowed rows only if a later line of the cell has a delimiter with no
        # space after. A delimiter inside a number, as in 1,000, doesn't count.
        before, after = array[delimiters - 1], array[delimiters + 1]
        is_unspaced = is_text & (after != ord(" ")) & ~(_IS_DIGIT[before] & _IS_DIGIT[after])
        unspaced = np.searchsorted(newlines, delimiters[is_unspaced])
        row_of = np.searchsorted(last_lines, unspaced)
        suspects = np.unique(row_of[unspaced > lines[row_of]]).tolist()
        parsed.suspected_merged_rows = [row for row in suspects if table.may_hold_rows(cells(row))]
        return parsed

    def _parse_any(self, data: bytes) -> ParsedPart:
        lines = data.decode(errors="surrogateescape").split("\n")[:-1]
        records: list[tuple[int, int, Any]] = []
        suspects = []
        for first, end, record in self._records(lines):
            if not isinstance(record, Rejection):
                if end - first > 1 and self.table.may_hold_rows(record):
                    suspects.append(len(records))
                record = self.table.record(record)
            records.append((self.line + first, self.line + end - 1, record))
        return replace(ParsedPart.of(records), suspected_merged_rows=suspects)

    def _records(self, lines: list[str]) -> Iterator[tuple[int, int, Any]]:
        table, width = self.table, self.table.width
        wanted = [table.header.index(name) for name in table.wanted]
        resume: int | None = 0
        while resume is not None:
            records, resume = table.dialect.split(lines, resume), None
            for first, end, cells in records:
                reason = None
                if cells is None and table.dialect.delimiter == "\t":
                    # A script that joins cells with tabs leaves their quotes as they are.
                    plain = lines[first].split("\t")
                    cells = plain if table.fits(plain, width) else None
                if cells is None:
                    reason = _BROKEN_QUOTE
                elif not "".join(cells).strip():
                    continue
                elif not table.fits(cells, width):
                    text = f"{counted(len(cells), 'cell')} where the table has {width}"
                    reason = Reason("uneven-row", text, _QUOTE_THE_CELLS)
                    if table.look_like_rows(lines[first + 1 : end]):
                        reason, end, resume = _OPEN_QUOTE, first + 1, first + 1
                elif table.is_header(picked := tuple([cells[index] for index in wanted])):
                    reason = HEADER_AGAIN
                elif sum(map(len, cells)) * 4 > table.max_row_bytes:
                    raw = "\n".join(lines[first:end]).encode(errors="surrogateescape")
                    if len(raw) > table.max_row_bytes:
                        yield first, end, too_large(raw, table.max_row_bytes)
                        continue
                if reason:
                    yield first, end, Rejection(reason, preview_without_notes(lines[first]))
                else:
                    yield first, end, picked
                if resume is not None:
                    break


def _cells(data: bytes, quotes: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> Strings:
    is_quoted = (np.frombuffer(data, np.uint8)[starts] == _QUOTE) & bool(len(quotes))
    closing, reopening = quotes[1:-1:2], quotes[2::2]
    doubled = closing[closing + 1 == reopening]
    return Strings.cut(data, starts + is_quoted, ends - is_quoted, doubled)
