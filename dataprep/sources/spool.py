"""Copy inputs that are not files into temporary ones, so that all are read the same way."""

import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from dataprep.errors import DataprepError
from dataprep.options.declarations import ALL_SPLITS
from dataprep.sources.mapping.cells import without_nulls
from dataprep.support.hub import raise_if_busy
from dataprep.support.wording import first_line, quoted

_SLICE_ROWS = 2000


def _is(value: Any, module: str, *classes: str) -> bool:
    """`isinstance`, without importing a library that the caller hasn't."""
    library = sys.modules.get(module)
    return library is not None and isinstance(value, tuple(getattr(library, c) for c in classes))


def records_of(data: Any, splits: Sequence[str]) -> Iterator[Any]:
    """The rows of a dataset, a frame, or any iterable of dicts. Of `splits`, the first that a
    dataset has is read."""
    if _is(data, "datasets", "DatasetDict", "IterableDatasetDict"):
        if ALL_SPLITS in splits:
            for split in data.values():
                yield from records_of(split, splits)
            return
        if not (found := [split for split in splits if split in data]):
            raise DataprepError(
                f"The dataset has no split {quoted(splits)}, only {quoted(data)}. "
                "Name one with --dataset-split."
            )
        data = data[found[0]]
    if _is(data, "datasets", "Dataset", "IterableDataset"):
        for record in data.with_format(None):
            yield {name: without_nulls(value) for name, value in record.items()}
    elif _is(data, "polars", "DataFrame", "LazyFrame"):
        for frame in data.lazy().collect_batches(chunk_size=_SLICE_ROWS):
            yield from records_of(frame.to_arrow(), splits)
    elif _is(data, "pyarrow", "Table"):
        for batch in data.to_batches(_SLICE_ROWS):
            for record in batch.to_pylist():
                yield {name: without_nulls(value) for name, value in record.items()}
    elif _is(data, "pandas", "DataFrame"):
        if data.columns.has_duplicates:
            twice = data.columns[data.columns.duplicated()]
            raise DataprepError(f"The frame has duplicate columns {quoted(twice)}. Rename them.")
        for start in range(0, len(data), _SLICE_ROWS):
            rows = data.iloc[start : start + _SLICE_ROWS].astype(object)
            yield from rows.where(rows.notna(), None).to_dict("records")
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        yield from data
    else:
        raise DataprepError(
            f"Can't read an input of type {type(data).__name__}. "
            "Give a path, a dataset, a data frame or an iterable of dicts."
        )


def _jsonable(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    return value.tolist() if hasattr(value, "tolist") else str(value)


def write_records(records: Iterable[Any], path: Path) -> None:
    # A lone surrogate becomes its JSON escape, and its row is rejected when read.
    with path.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        for record in records:
            file.write(json.dumps(record, ensure_ascii=False, default=_jsonable) + "\n")


def saved_dataset(folder: Path, splits: Sequence[str]) -> Iterator[Any]:
    import datasets

    try:
        saved = datasets.load_from_disk(str(folder))
    except (OSError, ValueError, KeyError) as error:
        raise DataprepError(
            f"{folder}: the saved dataset can't be opened ({first_line(error)}). Save it again."
        ) from None
    return records_of(saved, splits)


def hub_dataset(name: str, splits: Sequence[str]) -> Iterator[Any]:
    """Stream `owner/name`, or `owner/name:config`."""
    import datasets

    repo, _, config = name.partition(":")
    try:
        yield from records_of(datasets.load_dataset(repo, config or None, streaming=True), splits)
    except DataprepError:
        raise
    except Exception as error:  # the Hub's client and each dataset builder have their own
        raise_if_busy(f"hf:{name}", error)
        raise DataprepError(
            f"hf:{name}: the Hub dataset can't be read ({first_line(error)}). "
            "Check its name, your network and your access."
        ) from None
