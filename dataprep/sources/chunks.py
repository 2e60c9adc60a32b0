"""A chunk: a piece of one input that any worker can read alone."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from dataprep.core.rows import Rows
from dataprep.errors import DataprepError, ResumableError
from dataprep.options import ReadOptions
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.mapping.records import RecordMapper
from dataprep.sources.parts import Part


@contextmanager
def errors_naming(file: str) -> Iterator[None]:
    """Put the file's name before the message of any error in reading it."""
    try:
        yield
    except ResumableError:
        raise
    except DataprepError as error:
        joint = ", " if str(error).startswith(("line ", "row ")) else ": "
        raise DataprepError(f"{file}{joint}{error}") from None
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

    def chunks(self, options: ReadOptions) -> Iterator["Chunk"]:
        with errors_naming(self.name):
            for part in self.parts():
                yield Chunk(self.name, self.unit, part, self.columns, self.keys_vary, options)


@dataclass(frozen=True)
class Chunk:
    """A part, with all that a worker needs to read it as conversations."""

    file: str
    unit: str
    part: Part
    columns: Columns
    keys_vary: bool
    options: ReadOptions

    def read(self) -> Rows:
        with errors_naming(self.file):
            parsed = self.part.parse()
            mapper = RecordMapper(self.columns, self.keys_vary, self.options)
            rows = mapper.rows(parsed, self.file, self.unit)
        if self.options.strict and rows.rejected:
            index, rejection = next(iter(rows.rejected.items()))
            raise DataprepError(
                f"{rows.place(index)}: {rejection.reason}. "
                "Mend the row, or leave out --strict to set it aside."
            )
        return rows
