"""Take a job to its end: a published folder, or a ledger that lives as long as its audit."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from dataprep.errors import DataprepError, Interrupted
from dataprep.pipeline.job import Job, Request, open_job
from dataprep.store import shards
from dataprep.store.manifest import Manifest, is_ours
from dataprep.store.workspace import Workspace, check_replaceable, claim

# Gives the batching options to store, and raises if they can't work for these rows.
Batching = Callable[[Path, Manifest], dict[str, Any]]


class Built(NamedTuple):
    was_up_to_date: bool
    resumed_chunks: int


@contextmanager
def _explaining_os_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        raise Interrupted(
            f"{place}{error.strerror or error}. Put that right and run the same command again; "
            "finished chunks are kept."
        ) from None


def build(request: Request, out: Path, overwrite: bool, batching: Batching) -> Built:
    with _explaining_os_errors():
        check_replaceable(out)
        with (
            open_job(request, is_ours(out) and not overwrite) as job,
            claim(out.resolve()) as destination,
        ):
            if not overwrite and (manifest := _up_to_date(out, job)):
                if (options := batching(out, manifest)) != manifest.batching:
                    manifest.batching = options
                    manifest.write(out)
                return Built(True, 0)
            workspace = destination.workspace(job.workspace_name)
            try:
                manifest = job.run(workspace, write_shards=True)
            except DataprepError as error:
                job.runner.stop()
                if not isinstance(error, Interrupted):  # with other input, no chunk is of use
                    destination.clear()
                raise
            try:
                manifest.batching = batching(workspace.data, manifest)
            except DataprepError:
                if len(manifest.chunks) == 1:  # more are worth keeping for the corrected command
                    destination.clear()
                raise
            by_split = {
                split: {n: c for n, c in manifest.files.items() if n.startswith(f"{split}/")}
                for split in manifest.splits
            }
            manifest.files |= shards.write_index(workspace.data, by_split)
            manifest.write(workspace.data)
            workspace.seal()
            destination.publish(workspace)
            return Built(False, job.resumed_chunks)


def _up_to_date(out: Path, job: Job) -> Manifest | None:
    """The manifest of a whole folder that this job would only write again."""
    if not is_ours(out):
        return None
    manifest = Manifest.read(out)
    if changed := [
        name for name, own in job.identity.items() if manifest.identity.get(name) != own
    ]:
        raise DataprepError(
            f"{out} exists, and its {' and '.join(changed)} differed from this build's. "
            "Add --overwrite to replace it, or name another folder with --out."
        )
    return None if any(manifest.faults(out, by_content=False)) else manifest


@contextmanager
def audit(request: Request) -> Iterator[tuple[Path, Manifest]]:
    # A cluster shares the current folder with us, and not the temporary one.
    is_remote = request.executor is not None or request.running.scheduler
    parent = Path.cwd() if is_remote else None
    with (
        _explaining_os_errors(),
        tempfile.TemporaryDirectory(prefix=".dataprep-", dir=parent) as folder,
    ):
        workspace = Workspace(Path(folder))
        with open_job(request) as job:
            manifest = job.run(workspace, write_shards=False)
        yield workspace.data, manifest
