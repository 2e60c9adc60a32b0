"""Parquet: workers read small row groups themselves, and the driver streams the large ones."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from dataprep.errors import DataprepError
from dataprep.options import ReadOptions
from dataprep.sources import chunks
from dataprep.sources.chunks import OnDemand, Parsed, Part, Source, too_large
from dataprep.sources.columns import guess_columns
from dataprep.sources.streams import InputFile
from dataprep.text import first_line

_MAX_ROWS_IN_PART = 50_000


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    try:
        # Reading ahead would hold whole row groups in memory.
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=2**20) as file:
            yield file
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise DataprepError(
            f"the Parquet file is cut off or damaged ({first_line(error)}). "
            "Download or export it again."
        ) from None


def without_nulls(value: Any) -> Any:
    """Arrow gives every struct the keys of all the others, as nulls."""
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


@dataclass(frozen=True)
class ParquetPart:
    """Rows in hand, or the row groups of a file."""

    data: pa.Table | tuple[Path, list[int], list[str]]
    row: int
    limit: int

    def parse(self) -> Parsed:
        if isinstance(self.data, tuple):
            path, groups, names = self.data
            with _opened(path) as file:
                table = file.read_row_groups(groups, names, use_threads=False)
        else:
            table = self.data
        rows = range(self.row, self.row + len(table))
        if table.nbytes > self.limit or not _is_valid(table):
            return Parsed(rows, rows, self._records(table))
        records = cache(partial(self._records, table))
        return Parsed(rows, rows, OnDemand(len(table), lambda index: records()[index]), table)

    def _records(self, table: pa.Table) -> list[Any]:
        try:
            records: list[Any] = table.to_pylist()
        except (ValueError, OverflowError, pa.ArrowException) as error:
            raise DataprepError(
                f"row {self.row} or a later one is damaged ({first_line(error)}). Export it again."
            ) from None
        for name in (field.name for field in table.schema if pa.types.is_nested(field.type)):
            for record in records:
                record[name] = without_nulls(record[name])
        if table.nbytes > self.limit:
            for index, record in enumerate(records):
                if len(raw := "".join(map(str, record.values())).encode()) > self.limit:
                    records[index] = too_large(raw, self.limit)
        return records


def _is_valid(table: pa.Table) -> bool:
    try:
        table.validate(full=True)
    except pa.ArrowException:
        return False
    return True


def open_parquet(file: InputFile, options: ReadOptions) -> Source:
    with _opened(file.path) as parquet:
        first = next(parquet.iter_batches(batch_size=50), None)
        sample = first.to_pylist() if first else []
        names = parquet.schema_arrow.names
    columns, warning = guess_columns(names, sample, options)

    def parts() -> Iterator[Part]:
        row, limit = 1, options.max_row_bytes
        with _opened(file.path) as parquet:
            for groups, rows, size in _group_runs(parquet.metadata):
                if file.shared and size <= 8 * chunks.CHUNK_BYTES and rows <= _MAX_ROWS_IN_PART:
                    yield ParquetPart((file.path, groups, columns.names), row, limit)
                    row += rows
                else:
                    step = min(max(rows * chunks.CHUNK_BYTES // size, 1), _MAX_ROWS_IN_PART // 2)
                    for batch in parquet.iter_batches(step, groups, columns.names, False):
                        yield ParquetPart(pa.Table.from_batches([batch]), row, limit)
                        row += len(batch)
                file.bytes_read = file.path.stat().st_size * (row - 1) // parquet.metadata.num_rows

    return Source(
        file.name, "Parquet", columns, parts, "row", warnings=[warning] if warning else []
    )


def _group_runs(metadata: pq.FileMetaData) -> Iterator[tuple[list[int], int, int]]:
    """Neighbouring row groups that make up about a chunk, with their rows and bytes."""
    groups: list[int] = []
    rows = size = 0
    for index in range(metadata.num_row_groups):
        group = metadata.row_group(index)
        groups.append(index)
        rows, size = rows + group.num_rows, size + max(group.total_byte_size, 1)
        if rows and (size >= chunks.CHUNK_BYTES or index == metadata.num_row_groups - 1):
            yield groups, rows, size
            groups, rows, size = [], 0, 0
