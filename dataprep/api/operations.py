"""The work that a command and its Python function share. Nothing here shows a warning: the command
prints them, and the function passes them to `warnings.warn`."""

import os
import sys
from collections.abc import Mapping
from concurrent.futures import Executor
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from dataprep.api import fitting
from dataprep.api.planner import Planner
from dataprep.core.aliases import Json, PathLike, Progress
from dataprep.core.wording import counted
from dataprep.errors import DataprepError, UsageError
from dataprep.options import BatchOptions, FitOptions, ReadOptions, split_keywords
from dataprep.pipeline import conversion, driver
from dataprep.pipeline.spec import BuildSpec
from dataprep.reporting.views.progress import progress_bar
from dataprep.sources.inputs import as_list, stem
from dataprep.store.files import atomic_file
from dataprep.store.folder import PreparedFolder

if TYPE_CHECKING:
    from dataprep.reporting.report import ReportFigures


class BuildResult(NamedTuple):
    """A finished build. `message` says whether the folder was written or was up to date."""

    planner: Planner
    gates: dict[str, float]
    message: str


def open_folder(path: PathLike) -> Planner:
    return Planner(PreparedFolder.open(path))


def build_folder(
    inputs: Any,
    options: Mapping[str, Any],
    out: PathLike | None,
    overwrite: bool,
    executor: Executor | None = None,
    progress: bool = True,
) -> BuildResult:
    path = Path(out).expanduser() if out else Path(f"{stem(inputs)}.prepared")
    spec, planner = _spec(inputs, options, executor), None

    def choose_batching(folder: PreparedFolder) -> BatchOptions:
        nonlocal planner
        planner = _make_planner(folder, spec, update)
        return planner.folder.manifest.batching

    with progress_bar(progress) as update:
        built = driver.build(spec, path, overwrite, update, choose_batching)
    message = f"{path} is up to date." if built.was_up_to_date else f"Wrote {path}."
    if built.resumed_chunks:
        message += f" Kept {counted(built.resumed_chunks, 'finished chunk')} of an earlier run."
    assert planner is not None
    planner.folder = PreparedFolder.open(path)  # the folder has moved, and its plan still holds
    return BuildResult(planner, spec.gates.non_defaults(), message)


def audit_inputs(
    inputs: Any, options: Mapping[str, Any], executor: Executor | None = None, progress: bool = True
) -> "ReportFigures":
    spec = _spec(inputs, options, executor)
    with progress_bar(progress) as update, driver.audit(spec, update) as folder:
        return _make_planner(folder, spec, update).report(spec.gates.non_defaults(), is_audit=True)


def _spec(inputs: Any, options: Mapping[str, Any], executor: Executor | None) -> BuildSpec:
    spec = BuildSpec.from_keywords(inputs, options, executor)
    if spec.recipe:  # a wrong --gpu should fail before the pass, not after it
        fitting.checked_capacity(spec.recipe, spec.content.model)
    return spec


def _make_planner(folder: PreparedFolder, spec: BuildSpec, progress: Progress) -> Planner:
    """Plan the rows under the spec's batching options, which raises if those can't work. Given a
    GPU, also predict the memory, and choose the budget if the user didn't."""
    planner = Planner(folder.with_batching(spec.batching))
    options = planner.options({})
    planner.plan(options)
    if spec.recipe and (model := spec.content.model):
        progress("Tracing the model", 0, 0, 0)
        choose_budget = options.max_tokens is None
        figures, options = fitting.fit_folder(planner, model, spec.recipe, options, choose_budget)
        planner.folder, planner.estimates[options] = folder.with_batching(options), figures
    return planner


def fit_gpu(
    path: PathLike | None,
    model: PathLike | None,
    shape: str | None,
    options: Mapping[str, Any],
    progress: bool = True,
) -> Json:
    recipe, batching = split_keywords(options, FitOptions, BatchOptions)
    if (path is None) == (shape is None) or (shape and batching):
        raise UsageError("Give either a prepared folder, with any batching flags, or --shape.")
    name = os.fspath(model or "")
    with progress_bar(progress) as update:
        update("Tracing the model", 0, 0, 0)
        if path is None:
            return fitting.fit_shape(shape or "", name, FitOptions(**recipe))
        planner = open_folder(path)
        name = name or planner.folder.manifest.tokenizer.model or ""
        return fitting.fit_folder(planner, name, FitOptions(**recipe), planner.options(batching))[0]


def convert_inputs(
    inputs: Any, options: Mapping[str, Any], out: PathLike | None, progress: bool = True
) -> conversion.Converted:
    reading = ReadOptions(**split_keywords(options, ReadOptions)[0])
    with progress_bar(progress and not (out is None and sys.stdout.isatty())) as update:
        if out is None:
            return conversion.convert(inputs, reading, _Stdout(), update)
        path = Path(out).expanduser()
        named = (Path(i).resolve() for i in as_list(inputs) if isinstance(i, str | os.PathLike))
        if path.resolve() in named:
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
    """Stdout as a sink for bytes."""

    def write(self, data: bytes) -> int:
        if buffer := getattr(sys.stdout, "buffer", None):
            return int(buffer.write(data))
        return sys.stdout.write(data.decode())  # a notebook's stdout takes only text
