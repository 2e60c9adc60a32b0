"""CSV and TSV: find the dialect and the header, and cut the rest into parts."""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import islice

from dataprep.errors import DataprepError
from dataprep.options.declarations import ReadOptions
from dataprep.options.values import DELIMITER_NAMES
from dataprep.sources.chunks import OpenedInput
from dataprep.sources.formats.csv_cells import Dialect, Table, TablePart
from dataprep.sources.formats.headers import known_header, read_header, reads_like_data, usual_width
from dataprep.sources.formats.prose import PROSE_FILE, looks_like_prose
from dataprep.sources.parts import Part, cut_at_records
from dataprep.sources.side_columns import SideColumns
from dataprep.sources.streams import InputFile, open_text, with_lf

_DELIMITERS = set(DELIMITER_NAMES.values())
_SAMPLE_ROWS = 200
_EVEN_SHARE = 0.8
_MARKDOWN_RULE = re.compile(r"\|? ?:?-{3,}:? ?\|")
_SEP_LINE = re.compile(r'"?sep=([\t!#-~])"?[,;\t ]*', re.I)
# With one column there is nothing to separate, and a comma is text.
_NO_DELIMITER = "\x1f"


def open_table(file: InputFile, encoding: str, head: bytes, options: ReadOptions) -> OpenedInput:
    lines = with_lf(head).decode(errors="replace").split("\n")
    hint = _SEP_LINE.fullmatch(lines[0])
    first = 1 if hint else 0
    given = options.delimiter or (hint[1] if hint else None)
    if not given and PROSE_FILE.fullmatch(file.name) and _is_prose(lines, options):
        raise looks_like_prose()
    dialect = _find_dialect(lines[first:], [given] if given else None, options)
    records = list(islice(dialect.split(lines, first), _SAMPLE_ROWS))
    header = read_header([cells or [] for _, _, cells in records], options)
    extras = [cells[1:] for _, _, cells in records[header.row + 1 :] if cells]
    has_trailing_delimiters = bool(extras) and all(cells and not any(cells) for cells in extras)
    if len(header.names) == 1 and not given and not has_trailing_delimiters:
        dialect = replace(dialect, delimiter=_NO_DELIMITER)
    side = SideColumns.of_table(header.names, header.columns, options)
    wanted = side.beside(header.columns.names)
    table = Table(dialect, header.names, wanted, options.max_row_bytes, header.row >= 0)
    body_line = records[header.row][1] if table.has_header else first

    def parts() -> Iterator[Part]:
        with open_text(file, encoding) as text:
            for _ in range(body_line):
                text.skip_line()
            make = partial(TablePart, table)
            yield from cut_at_records(
                text, options, dialect.last_record_end, make, table.has_stray_quote
            )

    names = {char: f"{name}-separated" for name, char in DELIMITER_NAMES.items()}
    kind = {**names, _NO_DELIMITER: "one column"}.get(dialect.delimiter, repr(dialect.delimiter))
    described = f"{encoding}, {kind}{'' if dialect.quoted else ', unquoted'}"
    return OpenedInput(file.name, described, header.columns, parts, header.warnings, side=side)


def _sample(dialect: Dialect, lines: list[str]) -> list[list[str]]:
    return [cells or [] for _, _, cells in islice(dialect.split(lines), _SAMPLE_ROWS)]


def _is_prose(lines: list[str], options: ReadOptions) -> bool:
    """Whether no flag speaks of columns, and no delimiter gives known names or an even table."""
    if options.no_header or any(name.endswith("_column") for name in options.non_defaults()):
        return False
    if any(_MARKDOWN_RULE.match(line) for line in lines[:_SAMPLE_ROWS]):
        return True
    for delimiter in DELIMITER_NAMES.values():
        dialect = _with_quoting(delimiter, lines, options)
        rows = _sample(dialect, lines)
        (width, share), top = usual_width(rows), next(filter(None, rows), [])
        is_even = width > 1 and share >= _EVEN_SHARE and sum(map(bool, top)) > 1
        if delimiter in ",;":  # sentences have these too, mostly with a space after them
            is_even &= not dialect.skips_spaces and not reads_like_data(top)
        if is_even or known_header(rows, options) is not None:
            return False
    return True


def _find_dialect(lines: list[str], delimiters: list[str] | None, options: ReadOptions) -> Dialect:
    """The delimiter that yields known names, or else the one that yields an even table."""
    # Best is: known names, in an earlier row, with several columns, and the most rows of one width.
    ranks: dict[Dialect, tuple[bool, int, bool, float]] = {}
    for delimiter in delimiters or DELIMITER_NAMES.values():
        dialect = _with_quoting(delimiter, lines, options)
        rows = _sample(dialect, lines)
        header, (width, share) = known_header(rows, options), usual_width(rows)
        if header == 0 and rows[0][1:] and not set(lines[0]) & (_DELIMITERS - {delimiter}):
            return dialect  # no other can part the header
        share *= sum(map(bool, rows)) / max(len(rows), 1)  # a row that breaks the quoting is empty
        if header is None:
            ranks[dialect] = False, 0, width > 1, share
        else:
            ranks[dialect] = True, -header, len(rows[header]) > 1, share
    best, *others = sorted(ranks, key=ranks.__getitem__, reverse=True)
    is_known, _, has_columns, _ = ranks[best]
    ties = [other.delimiter for other in others if ranks[other] == ranks[best]]
    if not ties or not has_columns or is_known:
        return best
    if "\t" not in ties:
        raise DataprepError(
            f"the delimiter could be {best.delimiter!r} or {ties[0]!r}. Name it with --delimiter."
        )
    # A tab wins a tie, since prose has commas and semicolons but no tabs.
    return next(other for other in others if other.delimiter == "\t")


def _with_quoting(delimiter: str, lines: list[str], options: ReadOptions) -> Dialect:
    top = next((line for line in lines if delimiter in line), "")
    skips_spaces = delimiter != " " and 0 < top.count(delimiter) == top.count(delimiter + " ")
    dialect = Dialect(delimiter, options.quoting != "none", skips_spaces and not options.no_header)
    if options.quoting != "auto" or delimiter != "\t" or not top:
        return dialect
    # A TSV is unquoted if its quotes break the rules and are never doubled to escape one.
    broken = escaped = False
    width = top.count("\t")
    for first, end, cells in dialect.split(lines[:-1] or lines):
        spans_rows = end - first > 1 and all(row.count("\t") == width for row in lines[first:end])
        broken |= cells is None or spans_rows
        if cells and not spans_rows and '"' in lines[first]:
            escaped |= end - first > 1 or any(
                '"' in cell and '"{}"'.format(cell.replace('"', '""')) in lines[first]
                for cell in cells
            )
    return replace(dialect, quoted=escaped or not broken)
