"""A chunk: a piece of one input that any worker can read alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from typing import NamedTuple

import numpy as np

from dataprep.core.conversation import Rejection
from dataprep.core.rows import Rows
from dataprep.errors import DataprepError, ResumableError, UsageError
from dataprep.options import ReadOptions
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.mapping.records import RecordMapper, one_record_an_instance
from dataprep.sources.parts import Part
from dataprep.sources.side_columns import SideColumns


@contextmanager
def errors_naming(file: str) -> Iterator[None]:
    """Put the file's name before the message of any error in reading it. A bundle has none."""
    try:
        yield
    except ResumableError:
        raise
    except DataprepError as error:
        if not file:
            raise
        joint = ", " if str(error).startswith(("line ", "row ")) else ": "
        kind = UsageError if isinstance(error, UsageError) else DataprepError
        raise kind(f"{file}{joint}{error}", error.ways_out) from None
    except OSError as error:
        raise ResumableError(
            f"{file}: {error.strerror or error}. Check that it can be read."
        ) from None


@dataclass
class OpenedInput:
    """An input whose format and columns are known. Each call of `parts` reads it from the start."""

    name: str
    format: str
    columns: Columns
    parts: Callable[[], Iterator[Part]]
    warnings: list[str]
    # What a row's position counts: "line", or "row" where the format has no lines.
    unit: str = "line"
    # Set for JSON, where each record may have other keys, and so other columns.
    keys_vary: bool = False
    # Whether many records may share a line, so that a position needs the record's number too.
    shares_lines: bool = False
    side: SideColumns = field(default_factory=SideColumns)

    def chunks(self, options: ReadOptions, is_validation: bool = False) -> Iterator["Chunk"]:
        layout = self.columns, self.keys_vary, options, self.side, is_validation
        with errors_naming(self.name):
            for part in self.parts():
                yield Chunk(self.name, self.unit, part, *layout)


@dataclass(frozen=True)
class Chunk:
    """A part, with all that a worker needs to read it as conversations."""

    file: str
    unit: str
    part: Part
    columns: Columns
    keys_vary: bool
    options: ReadOptions
    side: SideColumns
    is_validation: bool

    def read(self) -> Rows:
        with errors_naming(self.file):
            parsed = self.part.parse()
            if self.columns.instances:
                parsed = one_record_an_instance(parsed, self.columns.instances)
            parsed = replace(parsed, table=parsed.table and cache(parsed.table))
            mapper = RecordMapper(self.columns, self.keys_vary, self.options)
            rows = mapper.rows(
                parsed, parsed.files or [(self.file, len(parsed.records))], self.unit
            )
            filtered, groups = (
                self.side.filtered(parsed) | parsed.filtered,
                self.side.groups(parsed),
            )
        # A row that the user doesn't want may have any fault, unless it can't even be parsed.
        for row in filtered.keys() & rows.rejected.keys():
            if isinstance(parsed.records[row], Rejection):
                del filtered[row]
            else:
                del rows.rejected[row]
        if self.options.strict:
            rows.check_none_rejected()
        in_validation = np.full(len(rows), self.is_validation)
        return replace(rows, dropped=filtered, groups=groups, in_validation=in_validation)


class PlacedChunk(NamedTuple):
    """A chunk, and where it stands among the inputs. A bundle has the index of its first."""

    input_index: int
    chunk: Chunk
    # Counted over all inputs, for the progress bar.
    bytes_read: int
