"""Run a build or an audit from start to end."""

import math
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dataprep.errors import DataprepError, ResumableError
from dataprep.options.declarations import BatchOptions
from dataprep.pipeline import resume
from dataprep.pipeline.dispatch import run_job
from dataprep.pipeline.job import open_job
from dataprep.pipeline.spec import BuildSpec
from dataprep.store import shards
from dataprep.store.folder import PreparedFolder
from dataprep.store.manifest import Manifest, is_prepared_folder
from dataprep.store.workspace import Workspace, check_replaceable, claim, refuse_own_files
from dataprep.support.aliases import Progress
from dataprep.support.processes import launcher_rank
from dataprep.support.wording import os_failure, percent

# Returns the batching options to store in the manifest. Raises if the rows can't be batched.
ChooseBatching = Callable[[PreparedFolder], BatchOptions]


class BuildOutcome(NamedTuple):
    """How much of an earlier run a build could keep."""

    was_up_to_date: bool
    resumed_chunks: int


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ResumableError(
            f"{os_failure(error)}. Put that right and run the same command again; "
            "finished chunks are kept."
        ) from None


def _refuse_unknown_tokens(manifest: Manifest, spec: BuildSpec) -> None:
    if manifest.unknown_share > spec.content.max_unknown:
        enough = f"{math.ceil(manifest.unknown_share * 100) / 100:g}"
        raise DataprepError(
            f"{manifest.tokenizer.name} turns {percent(manifest.unknown_share)} of the tokens into "
            "<unk>, so the model would never see that text. Give --model one whose tokenizer "
            f"knows this language. To build all the same, add --max-unknown {enough}.",
            ways_out=[["--max-unknown", enough]],
        )


def build(
    spec: BuildSpec, out: Path, overwrite: bool, progress: Progress, choose_batching: ChooseBatching
) -> BuildOutcome:
    # Under a launcher every rank builds. The first does the work, and the others find it done.
    is_rank = launcher_rank()[1] > 1
    with _explaining_os_errors():
        check_replaceable(out)
        with ExitStack() as stack:
            # A rank takes the lock first, so that it starts no workers while it waits.
            claimed = stack.enter_context(claim(out.resolve(), wait=True)) if is_rank else None
            # An existing folder may be up to date, so its build doesn't look ahead for chunks.
            look_ahead = overwrite or not is_prepared_folder(out)
            job = stack.enter_context(open_job(spec, progress, look_ahead))
            destination = claimed or stack.enter_context(claim(out.resolve()))
            refuse_own_files(destination.out, job.corpus.paths)
            if (is_rank or not overwrite) and (folder := resume.up_to_date(out, job, overwrite)):
                _refuse_unknown_tokens(folder.manifest, spec)
                if (batching := choose_batching(folder)) != folder.manifest.batching:
                    folder.with_batching(batching).manifest.write(out)
                return BuildOutcome(True, 0)
            workspace = destination.workspace(resume.workspace_name(job))
            try:
                manifest, resumed_chunks = run_job(job, workspace, write_shards=True)
            except DataprepError as error:
                job.runner.stop()
                # The user must now change the input or the options, which makes every chunk stale.
                if not isinstance(error, ResumableError):
                    destination.clear()
                raise
            try:
                _refuse_unknown_tokens(manifest, spec)
                if not overwrite:
                    resume.check_same_rows(out, manifest)
                batching = choose_batching(PreparedFolder(workspace.data, manifest))
            except DataprepError:
                # Keep the chunks for a rerun with other flags, unless there is only one.
                if len(manifest.chunks) == 1:
                    destination.clear()
                raise
            by_split = {
                split: {n: c for n, c in manifest.files.items() if n.startswith(f"{split}/")}
                for split in manifest.splits
            }
            files = manifest.files | shards.write_index(workspace.data, by_split)
            replace(manifest, batching=batching, files=files).write(workspace.data)
            workspace.seal()
            destination.publish(workspace)
            return BuildOutcome(False, resumed_chunks)


@contextmanager
def audit(spec: BuildSpec, progress: Progress) -> Iterator[PreparedFolder]:
    """Yields a temporary folder that has a ledger and no shards."""
    # A cluster shares the current folder with us, and not the temporary one.
    is_remote = spec.executor is not None or spec.running.scheduler
    parent = Path.cwd() if is_remote else None
    with (
        _explaining_os_errors(),
        tempfile.TemporaryDirectory(prefix=".dataprep-", dir=parent) as folder,
    ):
        workspace = Workspace(Path(folder))
        with open_job(spec, progress) as job:
            manifest, _ = run_job(job, workspace, write_shards=False)
        try:
            _refuse_unknown_tokens(manifest, spec)
        except DataprepError as refusal:  # an audit is how the user looks into it
            warnings = [*manifest.warnings, f"build refuses this. {refusal}"]
            manifest = replace(manifest, warnings=warnings)
        yield PreparedFolder(workspace.data, manifest)
