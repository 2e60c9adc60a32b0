"""The Python twin of each command."""

import warnings
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dataprep.api.operations import (
    audit_inputs,
    build_folder,
    convert_inputs,
    fit_gpu,
    open_folder,
    take_gates,
)
from dataprep.api.prepared import Prepared
from dataprep.core.aliases import PathLike
from dataprep.errors import DataprepWarning, UsageError
from dataprep.options import (
    FitOptions,
)
from dataprep.store.manifest import Manifest
from dataprep.training.compatibility import model_faults
from dataprep.training.extras import require_torch

if TYPE_CHECKING:
    from dataprep.reporting.report import Report
    from dataprep.reporting.views.fit import Fit
    from dataprep.training.preflight import Preflight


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
    gates = take_gates(options)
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
    return open_folder(path)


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
    from dataprep.reporting.views.rows import Selection, select_rows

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
    answer = fit_gpu(path, model, shape, progress, options)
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


def _with_page(report: "Report", html: PathLike | None) -> "Report":
    if html:
        report.to_html(html)
    return report


def _warn(messages: list[str]) -> None:
    for message in messages:
        warnings.warn(message, DataprepWarning, stacklevel=3)
