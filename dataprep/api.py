"""The Python twin of each command."""

import os
import sys
import warnings
from collections.abc import Iterator
from concurrent.futures import Executor
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataprep import fitting
from dataprep.errors import DataprepError, DataprepWarning, UsageError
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
from dataprep.prepared import Prepared
from dataprep.reporting.progress import progress_bar
from dataprep.sources.inputs import as_list, stem
from dataprep.store.files import atomic_file
from dataprep.store.manifest import Manifest
from dataprep.text import counted
from dataprep.training.compatibility import model_faults
from dataprep.training.extras import require_torch

if TYPE_CHECKING:
    from dataprep.reporting.fit_view import Fit
    from dataprep.reporting.report import Report
    from dataprep.training.preflight import Preflight

PathLike = str | os.PathLike[str]


def build(
    inputs: Any,
    *,
    out: PathLike | None = None,
    overwrite: bool = False,
    html: PathLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> Prepared:
    """Read, tokenize and truncate the inputs into a folder of Arrow shards.

    Args:
        inputs: A path, folder, glob or Hub dataset name; a `datasets` dataset; a polars or pandas
            frame; an iterable of dicts; or a list of any of these.
        out: The folder. Default: `<stem>.prepared` in the current one.
        overwrite: Replace a folder that was built from other input or options.
        html: Also write the report to this page.
        executor: Run the chunks on this, in the place of local workers.
        progress: Show a bar if stderr is a terminal.
        **options: The flags of `dataprep build` as keywords, such as `model`, `max_len` and
            `max_tokens`. `tokenizer` may also be a loaded tokenizer. A failed gate is a warning.
    """
    gates = _take_gates(options)
    data, _ = build_folder(inputs, out, overwrite, executor, progress, options)
    if html or gates:
        _warn(_with_page(data.report(**gates), html).failed_gates)
    _warn(data._manifest.all_warnings)
    if data._fit and data._fit[1]["verdict"] != "fits":
        _warn([data._fit[1]["summary"]])
    return data


def audit(
    inputs: Any,
    *,
    html: PathLike | None = None,
    executor: Executor | None = None,
    progress: bool = True,
    **options: Any,
) -> "Report":
    """The pass and the report of `build`, with no shards. Also takes the gates `max_truncated`
    and `max_rejected`, whose failures are in `Report.failed_gates`."""
    report = audit_inputs(inputs, executor, progress, options)
    _warn(report._figures["warnings"])
    return _with_page(report, html)


def load(path: PathLike) -> Prepared:
    """Open a prepared folder. Checks that every file is there at its size; `verify` reads them."""
    folder = Path(path).expanduser()
    manifest = Manifest.read(folder)
    for fault in manifest.faults(folder, by_content=False):
        raise DataprepError(f"{folder}: {fault}. Run the build again to mend the folder.")
    return Prepared(folder, manifest)


def report(path: PathLike, *, html: PathLike | None = None, **options: Any) -> "Report":
    """The report of a prepared folder under any batching options and gates, with no tokenizing."""
    return _with_page(load(path).report(**options), html)


def show(
    path: PathLike,
    *,
    row: int | None = None,
    split: str = "train",
    line: int | None = None,
    longest: bool = False,
    truncated: bool = False,
    dropped: bool = False,
    rejected: bool = False,
    count: int | None = None,
) -> list[dict[str, Any]]:
    """Input rows with their place and outcome, and their `examples` as the model sees them.

    Choose by one of: a stored `row` of `split`, an input `line`, the `longest`, or an outcome.
    `count` defaults to 3, and to all for dropped and rejected rows.
    """
    from dataprep.reporting.viewer import Selection, select_rows

    outcomes = {"truncated": truncated, "dropped": dropped, "rejected": rejected}
    if sum([row is not None, line is not None, longest, *outcomes.values()]) > 1:
        raise UsageError(
            "Give only one of --row, --line, --longest, --truncated, --dropped and --rejected."
        )
    if count is not None and count < 1:
        raise UsageError(f"--count is {count}. Give a whole number of at least 1.")
    outcome = next((name for name, is_chosen in outcomes.items() if is_chosen), None)
    selection = Selection(
        row=row, split=split, line=line, longest=longest, outcome=outcome, count=count
    )
    data = load(path)
    return select_rows(data.path, data._manifest, selection)


def convert(
    inputs: Any, *, out: PathLike | None = None, progress: bool = True, **options: Any
) -> dict[str, Any]:
    """Write the conversations as read, as JSON Lines, to `out` or stdout. Returns the counts."""
    converted = convert_inputs(inputs, out, progress, options)
    _warn(converted.warnings)
    return {"rows": converted.rows}


def fit(
    path: PathLike | None = None,
    *,
    model: PathLike | None = None,
    shape: str | None = None,
    progress: bool = True,
    **options: Any,
) -> "Fit":
    """Predict GPU memory for a prepared folder, or for one `shape` like "1x2048".

    Needs only the model's config.json. `options` are `gpu`, the recipe, and batching options.
    """
    answer = fit_quietly(path, model, shape, progress, options)
    _warn(answer._figures["warnings"])
    return answer


def preflight(
    model: Any,
    data: Prepared,
    args: Any = None,
    *,
    optimizer: str | None = None,
    gradient_checkpointing: bool = False,
    **batching: Any,
) -> "Preflight":
    """Run the plan's worst batches forward and backward, measure the peak, and warn of mistakes.

    Gradients, and buffers the size of the optimizer's state, are held meanwhile. Weights,
    gradients and random state stay as they were. Move the model to its device first.

    Args:
        args: `TrainingArguments`, for their optimizer, mixed precision and checkpointing.
        optimizer: As in `fit`. Default: that of `args`, or AdamW.
        gradient_checkpointing: Say that you expect it, to have that checked.
    """
    require_torch()
    from dataprep.training.preflight import Preflight, optimizer_of, run_preflight

    recipe = FitOptions(optimizer=optimizer or optimizer_of(args))  # type: ignore[arg-type]
    options = data._options(batching)
    if faults := model_faults(data._manifest, data._plan(options).fixed_batch_bound, model):
        result = Preflight(problems=faults)  # on a GPU, running would end in a device-side assert
    else:
        batches = data._feed("train", options, model, 1, False).worst_batches()
        result = run_preflight(model, batches, args, recipe.optimizer, gradient_checkpointing)
    _warn(result.problems)
    return result


def verify(path: PathLike) -> list[str]:
    """A line for each file of a prepared folder that is missing or damaged. None if it is whole."""
    folder = Path(path).expanduser()
    return list(Manifest.read(folder).faults(folder, by_content=True))


# The commands call these, to print what the functions above give as warnings.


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
    verdict = None
    with _request(inputs, executor, progress, options) as (request, given, recipe):

        def batching(built: Path, manifest: Manifest) -> dict[str, Any]:
            nonlocal verdict
            data = _planned(built, manifest, given, request, recipe)
            verdict = data._fit
            return data._manifest.batching

        built = driver.build(request, folder, overwrite, batching)
    said = f"{folder} is up to date." if built.was_up_to_date else f"Wrote {folder}."
    if built.resumed_chunks:
        said += f" Kept {counted(built.resumed_chunks, 'finished chunk')} of an earlier run."
    data = load(folder)
    data._fit = verdict
    return data, said


def audit_inputs(
    inputs: Any, executor: Executor | None, progress: bool, options: dict[str, Any]
) -> "Report":
    gates = _take_gates(options)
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


def fit_quietly(
    path: PathLike | None,
    model: PathLike | None,
    shape: str | None,
    progress: bool,
    options: dict[str, Any],
) -> "Fit":
    from dataprep.reporting.fit_view import Fit

    recipe, batching = sort_keywords(options, FitOptions, BatchOptions)
    if (path is None) == (shape is None) or (shape and batching):
        raise UsageError("Give either a prepared folder, with any batching flags, or --shape.")
    name = os.fspath(model or "")
    with progress_bar(progress) as update:
        update("Tracing the model", 0, 0, 0)
        if path is None:
            return Fit(fitting.fit_shape(shape or "", name, FitOptions(**recipe)))
        data = load(path)
        name = name or data._manifest.tokenizer["model"]
        return Fit(fitting.fit_folder(data, name, FitOptions(**recipe), data._options(batching))[0])


def convert_inputs(
    inputs: Any, out: PathLike | None, progress: bool, options: dict[str, Any]
) -> conversion.Converted:
    reading = ReadOptions(**sort_keywords(options, ReadOptions)[0])
    with progress_bar(progress and not (out is None and sys.stdout.isatty())) as update:
        if out is None:
            return conversion.convert(inputs, reading, _Stdout(), update)
        path = Path(out).expanduser().resolve()
        if any(
            isinstance(i, str | os.PathLike) and Path(i).resolve() == path for i in as_list(inputs)
        ):
            raise UsageError(
                f"{out} is also an input, whose rejected rows would be lost. Change --out."
            )
        try:
            # A device or a pipe is written to, never replaced.
            with (
                path.open("wb")
                if path.exists() and not path.is_file()
                else atomic_file(path) as sink
            ):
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


def _take_gates(options: dict[str, Any]) -> dict[str, Any]:
    gates = {name: options.pop(name) for name in vars(GateOptions()) if name in options}
    return GateOptions(**gates).changed()


def _with_page(report: "Report", html: PathLike | None) -> "Report":
    if html:
        report.to_html(html)
    return report


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, DataprepWarning, stacklevel=3)
