"""What a command and its Python twin share. The one prints the warnings, the other raises them."""

import os
import sys
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataprep.api import fitting
from dataprep.api.prepared import Prepared
from dataprep.core.aliases import PathLike
from dataprep.core.wording import counted
from dataprep.errors import DataprepError, UsageError
from dataprep.options import (
    BatchOptions,
    EncodeOptions,
    FitOptions,
    GateOptions,
    ReadOptions,
    RunOptions,
    sort_keywords,
)
from dataprep.pipeline import conversion, driver
from dataprep.pipeline.job import Request
from dataprep.reporting.views.progress import progress_bar
from dataprep.sources.inputs import as_list, stem
from dataprep.store.files import atomic_file
from dataprep.store.manifest import Manifest

if TYPE_CHECKING:
    from dataprep.reporting.report import Report
    from dataprep.reporting.views.fit import Fit


def open_folder(path: PathLike) -> Prepared:
    folder = Path(path).expanduser()
    manifest = Manifest.read(folder)
    for fault in manifest.faults(folder, by_content=False):
        raise DataprepError(f"{folder}: {fault}. Run the build again to mend the folder.")
    return Prepared(folder, manifest)


def build_folder(
    inputs: Any,
    out: PathLike | None,
    overwrite: bool,
    executor: Executor | None,
    progress: bool,
    options: dict[str, Any],
) -> tuple[Prepared, str]:
    """The folder, and a sentence that says what became of it."""
    folder = Path(out).expanduser() if out else Path(f"{stem(inputs)}.prepared")
    planned: list[Prepared] = []
    with _request(inputs, executor, progress, options) as (request, given, recipe):

        def batching(built: Path, manifest: Manifest) -> dict[str, Any]:
            planned.append(_planned(built, manifest, given, request, recipe))
            return planned[0]._manifest.batching

        built = driver.build(request, folder, overwrite, batching)
    said = f"{folder} is up to date." if built.was_up_to_date else f"Wrote {folder}."
    if built.resumed_chunks:
        said += f" Kept {counted(built.resumed_chunks, 'finished chunk')} of an earlier run."
    data = open_folder(folder)
    data._adopt_plan(planned[0])
    return data, said


def audit_inputs(
    inputs: Any, executor: Executor | None, progress: bool, options: dict[str, Any]
) -> "Report":
    gates = take_gates(options)
    with (
        _request(inputs, executor, progress, options) as (request, batching, recipe),
        driver.audit(request) as (folder, manifest),
    ):
        return _planned(folder, manifest, batching, request, recipe)._report(gates, is_audit=True)


def _planned(
    folder: Path, manifest: Manifest, batching: dict[str, Any], request: Request, recipe: FitOptions
) -> Prepared:
    """The rows under batching options that work. Given a GPU, with its budget and its verdict."""
    data = Prepared(folder, replace(manifest, batching=batching))
    options = data._options({})
    data._plan(options)
    if recipe.gpu and request.encoding.model:
        request.progress("Tracing the model", 0, 0, 0)
        choose = options.max_tokens is None
        figures, options = fitting.fit_folder(data, request.encoding.model, recipe, options, choose)
        data._manifest.batching, data._fit = options.changed(), (options, figures)
    return data


def fit_gpu(
    path: PathLike | None,
    model: PathLike | None,
    shape: str | None,
    progress: bool,
    options: dict[str, Any],
) -> "Fit":
    from dataprep.reporting.views.fit import Fit

    recipe, batching = sort_keywords(options, FitOptions, BatchOptions)
    if (path is None) == (shape is None) or (shape and batching):
        raise UsageError("Give either a prepared folder, with any batching flags, or --shape.")
    name = os.fspath(model or "")
    with progress_bar(progress) as update:
        update("Tracing the model", 0, 0, 0)
        if path is None:
            return Fit(fitting.fit_shape(shape or "", name, FitOptions(**recipe)))
        data = open_folder(path)
        name = name or data._manifest.tokenizer["model"]
        return Fit(fitting.fit_folder(data, name, FitOptions(**recipe), data._options(batching))[0])


def convert_inputs(
    inputs: Any, out: PathLike | None, progress: bool, options: dict[str, Any]
) -> conversion.Converted:
    reading = ReadOptions(**sort_keywords(options, ReadOptions)[0])
    with progress_bar(progress and not (out is None and sys.stdout.isatty())) as update:
        if out is None:
            return conversion.convert(inputs, reading, _Stdout(), update)
        path = Path(out).expanduser()
        if any(
            isinstance(i, str | os.PathLike) and Path(i).resolve() == path.resolve()
            for i in as_list(inputs)
        ):
            raise UsageError(
                f"{out} is also an input, whose rejected rows would be lost. Change --out."
            )
        try:
            # A device or a pipe is written to, never replaced.
            is_device = path.exists() and not path.is_file()
            with path.open("wb") if is_device else atomic_file(path.resolve()) as sink:
                return conversion.convert(inputs, reading, sink, update)
        except OSError as error:
            raise DataprepError(f"{out}: {error.strerror}. Check --out.") from None


class _Stdout:
    def write(self, data: bytes) -> int:
        if buffer := getattr(sys.stdout, "buffer", None):
            return int(buffer.write(data))
        return sys.stdout.write(data.decode())  # a notebook's stdout takes only text


@contextmanager
def _request(
    inputs: Any, executor: Executor | None, progress: bool, options: dict[str, Any]
) -> Iterator[tuple[Request, dict[str, Any], FitOptions]]:
    """The job that the options describe, and the batching options and the recipe among them."""
    classes = ReadOptions, EncodeOptions, RunOptions, BatchOptions, FitOptions
    reading, encoding, running, batching, recipe = sort_keywords(options, *classes)
    encoding = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in encoding.items()}
    if recipe:
        fitting.checked_capacity(FitOptions(**recipe), encoding.get("model"))
    tokenizer = None
    if not isinstance(encoding.get("tokenizer", ""), str):
        tokenizer = encoding["tokenizer"]
        encoding["tokenizer"] = getattr(tokenizer, "name_or_path", "") or type(tokenizer).__name__
    with progress_bar(progress) as update:
        request = Request(
            inputs=inputs,
            reading=ReadOptions(**reading),
            encoding=EncodeOptions(**encoding),
            running=RunOptions(**running),
            tokenizer=tokenizer,
            executor=executor,
            progress=update,
        )
        yield request, BatchOptions(**batching).changed(), FitOptions(**recipe)


def take_gates(options: dict[str, Any]) -> dict[str, Any]:
    gates = {name: options.pop(name) for name in vars(GateOptions()) if name in options}
    return GateOptions(**gates).changed()
