"""Find the files behind the inputs that the user names."""

import glob
import os
import re
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import IO, Any, Literal

from dataprep.core.wording import counted, printable, quoted
from dataprep.errors import DataprepError
from dataprep.options import ReadOptions
from dataprep.sources import spool
from dataprep.sources.formats.prose import PROSE_FILE
from dataprep.sources.splits import splits_of, standard_name
from dataprep.sources.streams import InputFile

_DATA_FILE = re.compile(r".*\.(csv|tsv|jsonl?|ndjson|parquet|xlsx)(\.(gz|zst|zstd))?", re.I)
_STDIN = Path("/dev/stdin")
_HUB_PREFIX = "hf:"
_HUB_NAME = re.compile(r"[\w-]+/[\w.-]+(:[\w.-]+)?")
# What an input is read for.
Use = Literal["build", "convert", "validation", "exclusion"]
# For each use, the splits of a dataset or a folder, of which the first that it has is read.
_PREFERRED: dict[Use, tuple[str, ...]] = {
    "build": ("train",),
    "convert": ("train",),
    "validation": ("validation", "test", "train"),
    "exclusion": ("test", "validation", "train"),
}


def as_list(inputs: Any) -> list[Any]:
    """The inputs as a list. A list of dicts, or of message lists, counts as one input."""
    if isinstance(inputs, list | tuple) and not (inputs and isinstance(inputs[0], dict | list)):
        return list(inputs)
    return [inputs]


def names_of(inputs: Any) -> list[str]:
    """What each input is called: its path as given, or the type of a Python object."""
    return [
        os.fspath(item) if isinstance(item, str | os.PathLike) else type(item).__name__
        for item in as_list(inputs)
    ]


def stem(inputs: Any) -> str:
    """The name of the first input, without its folder and extensions."""
    first = next(iter(as_list(inputs)), None)
    if not isinstance(first, str | os.PathLike) or first == "-":
        return "dataset"
    path = Path(os.path.abspath(os.fspath(first).removeprefix(_HUB_PREFIX)))
    if path.is_dir():
        return path.name or "dataset"
    name = Path(re.sub(r"\.(gz|zstd?)$", "", path.name, flags=re.I)).stem
    return name if path.exists() else re.sub(r"[*?\[\]:]", "", name).strip("-_.") or "dataset"


class InputFinder:
    """Expands folders and globs, and copies to `scratch` whatever can't be read twice."""

    def __init__(self, options: ReadOptions, scratch: Path) -> None:
        self.warnings: list[str] = []
        self._chosen_split = options.dataset_split
        self._wanted = PROSE_FILE if options.prose else _DATA_FILE
        self._scratch = (scratch / f"input-{number}" for number in count())

    def find(self, inputs: Any, use: Use) -> list[InputFile]:
        files: dict[Path, InputFile] = {}
        self._use = use
        is_chosen = self._chosen_split and use in ("build", "convert")
        self._splits = (self._chosen_split or "",) if is_chosen else _PREFERRED[use]
        for file in (file for item in as_list(inputs) for file in self._expand(item)):
            if files.setdefault(file.path, file) is not file:
                self.warnings.append(f"{file.name}: named twice, and read once.")
        if not files:
            raise DataprepError("There is no input. Name a file, a folder or a dataset.")
        if use in ("build", "convert"):
            self._warn_of_held_out_names([f for f in files.values() if not f.is_validation])
        return [
            replace(f, is_validation=f.is_validation or use == "validation") for f in files.values()
        ]

    def _warn_of_held_out_names(self, files: list[InputFile]) -> None:
        """A shell's * names every file, and files that are named are trained on."""
        splits = splits_of([Path(Path(file.name).name) for file in files])
        names = [file.name for file, split in zip(files, splits, strict=True) if split != "train"]
        if 0 < len(names) < len(files):
            self.warnings.append(
                f"{quoted(names, 3)} will be trained on. If that is wrong, name only the folder, "
                "or use --val-file."
            )

    def copy(self, name: str, stream: IO[bytes], origin: Path | None = None) -> InputFile:
        path = next(self._scratch)
        with path.open("wb") as file:
            shutil.copyfileobj(stream, file)
        return InputFile(name, path, shared=False, origin=origin)

    def _spooled(self, name: str, records: Iterator[Any], origin: Path | None = None) -> InputFile:
        path = next(self._scratch)
        spool.write_records(records, path)
        return InputFile(name, path, shared=False, holds_records=True, origin=origin)

    def _expand(self, item: Any) -> Iterator[InputFile]:
        if not isinstance(item, str | os.PathLike):
            yield self._spooled(type(item).__name__, spool.records_of(item, self._splits))
            return
        given = os.fspath(item)
        path, name = Path(given).expanduser(), printable(given)
        if "\0" in given:
            raise DataprepError(f"{name} holds a NUL, which no path can. Delete that.")
        if given == "-":
            yield self.copy("stdin", sys.stdin.buffer, _STDIN if _STDIN.is_file() else None)
        elif path.is_file():
            yield InputFile(name, path.resolve())
        elif path.is_dir():
            yield from self._folder(path)
        elif path.exists():  # a pipe can be read only once
            with path.open("rb") as stream:
                yield self.copy(name, stream)
        elif matches := sorted(glob.glob(str(path), recursive=True), key=_with_slashes):
            for match in map(Path, matches):
                if ("**" not in given or match.is_file()) and not _is_in_output(match, path):
                    yield from self._expand(match)
        elif given.startswith(_HUB_PREFIX) or _names_hub_dataset(given):
            repo = given.removeprefix(_HUB_PREFIX)
            yield self._spooled(name, spool.hub_dataset(repo, self._splits))
        else:
            raise DataprepError(f"{name}: no such file or folder. Check the path.")

    def _folder(self, folder: Path) -> Iterator[InputFile]:
        if _is_prepared(folder):
            raise DataprepError(
                f"{folder}: this is a prepared folder, not an input. Try dataprep report on it."
            )
        if (folder / "state.json").exists() or (folder / "dataset_dict.json").exists():
            records = spool.saved_dataset(folder, self._splits)
            yield self._spooled(printable(str(folder)), records, folder.resolve())
            return
        found: list[Path] = []
        others: list[str] = []
        for parent, folders, names in os.walk(folder):
            folders[:] = [n for n in folders if n[0] != "." and not _is_output(Path(parent, n))]
            for name in (name for name in names if not name.startswith((".", "~$"))):
                if self._wanted.fullmatch(name):
                    found.append(Path(parent, name))
                else:
                    others.append(name)
        if not found:
            raise DataprepError(
                f"{folder}: no .txt or .md file in it. Name the files, or leave out --prose."
                if self._wanted is PROSE_FILE
                else f"{folder}: no CSV, TSV, JSON, Parquet or Excel file in it. Name the files, "
                "or add --prose for .txt and .md files."
            )
        if others:
            self.warnings.append(
                f"{folder}: passed over {counted(len(others), 'file')} with no data extension: "
                f"{quoted(sorted(others), 3)}."
            )
        # Windows would compare paths without regard to case, and give the rows another order.
        yield from self._by_split(folder, sorted(found, key=lambda path: path.parts))

    def _by_split(self, folder: Path, paths: list[Path]) -> Iterator[InputFile]:
        splits = splits_of([path.relative_to(folder) for path in paths])
        present = (name for name in map(standard_name, self._splits) if name in splits)
        # A folder of one split is read whole, whichever that is.
        wanted = next(present, None) if len(set(splits)) > 1 else splits[0]
        if wanted is None:
            raise DataprepError(
                f"{folder}: by their names, its files are of the splits "
                f"{quoted(sorted(set(splits)))}. Name one with --dataset-split."
            )
        holds_out = self._use == "build" and wanted == "train"
        named: dict[str, list[str]] = {"validation": [], "out": []}
        for path, split in sorted(zip(paths, splits, strict=True), key=lambda p: p[1] != wanted):
            is_validation = holds_out and split == "validation"
            if split == wanted or is_validation:
                yield InputFile(printable(str(path)), path.resolve(), is_validation=is_validation)
            if split != wanted:
                named["validation" if is_validation else "out"].append(
                    path.relative_to(folder).as_posix()
                )
        said = [f"took {quoted(named['validation'], 3)} for validation"] * bool(named["validation"])
        said += [f"left out {quoted(named['out'], 3)}"] * bool(named["out"])
        if said:
            self.warnings.append(
                f"{folder}: {' and '.join(said)}, by the names. To read all alike, name the files."
            )


def _with_slashes(path: str) -> str:
    """A key that sorts paths alike on every system."""
    return path.replace(os.sep, "/")


def _is_prepared(folder: Path) -> bool:
    """A damaged folder may have lost one of its parts."""
    parts = ("manifest.json", "ledger", "tokenizer/tokenizer.json", "dataset_dict.json")
    found = {part for part in parts if (folder / part).exists()}
    return len(found) >= 3 or found >= {"manifest.json", "ledger"}


def _is_output(folder: Path) -> bool:
    return folder.suffix in (".prepared", ".partial") or _is_prepared(folder)


def _is_in_output(match: Path, pattern: Path) -> bool:
    """Whether a glob has found a build's own folder, or a file in one, and doesn't name it."""
    folders = (folder for folder in (match, *match.parents) if folder not in pattern.parents)
    return any(folder.is_dir() and _is_output(folder) for folder in folders)


def _names_hub_dataset(name: str) -> bool:
    """Whether a missing path is more likely `owner/name` than a slip in a file's name."""
    is_local = _DATA_FILE.fullmatch(name) or name.endswith(".txt") or Path(name).parent.is_dir()
    return bool(_HUB_NAME.fullmatch(name)) and not is_local
