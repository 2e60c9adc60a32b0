"""Make a task of each unfinished chunk, and collect the receipts."""

from collections import deque
from collections.abc import Iterator
from pathlib import Path

from dataprep.errors import ResumableError
from dataprep.pipeline import resume, task
from dataprep.pipeline.curating import plan_steps
from dataprep.pipeline.job import Job
from dataprep.pipeline.probe import PROBED_BYTES, Probe
from dataprep.pipeline.shares import with_mix
from dataprep.pipeline.summary import summarize
from dataprep.pipeline.survey import StepsOf, Surveyor
from dataprep.pipeline.task import Receipt, Task
from dataprep.store import files
from dataprep.store.files import Checksum
from dataprep.store.manifest import TOKENIZER_FOLDER, Manifest, ledger_name
from dataprep.store.workspace import Workspace
from dataprep.support.processes import release_freed_memory
from dataprep.tokenization.spec import TokenizationSpec


def run_job(job: Job, workspace: Workspace, write_shards: bool) -> tuple[Manifest, int]:
    """Returns the manifest, and the number of finished chunks reused from an earlier run."""
    tokenizer_files = _copy_tokenizer(job.tokenizer_folder, workspace.data)
    spec = TokenizationSpec(
        workspace.data / TOKENIZER_FOLDER / "tokenizer.json",
        job.facts,
        job.content,
        resume.start_date(workspace),
        use_fast_path=job.spec.running.engine != "reference",
        keeps_whitespace=any(source.reading.keep_whitespace for source in job.spec.sources),
    )
    surveyor = Surveyor(job.corpus, job.runner, job.progress)
    try:
        steps_of = plan_steps(surveyor, job.content, job.content.val_size)
        steps_of, available = with_mix(steps_of, surveyor, spec)
        release_freed_memory()
        receipts, probes, resumed = _run_chunks(job, steps_of, workspace, spec, write_shards)
    except FileNotFoundError as error:
        raise ResumableError(
            f"A worker can't find {error.filename}. On a cluster, the input and the output "
            "must have the same paths on every machine."
        ) from None
    except Exception:
        job.check_inputs_unchanged()  # here, so that the driver discards the chunks of such a run
        raise
    job.runner.stop()
    job.check_inputs_unchanged()
    return summarize(job, receipts, probes, available, tokenizer_files, spec.date), resumed


def _copy_tokenizer(saved: Path, folder: Path) -> dict[str, Checksum]:
    copied = {}
    for path in filter(Path.is_file, sorted(saved.rglob("*"))):
        name = f"{TOKENIZER_FOLDER}/{path.relative_to(saved).as_posix()}"
        (folder / name).parent.mkdir(exist_ok=True)
        copied[name] = files.write_bytes(folder / name, path.read_bytes())
    return copied


def _run_chunks(
    job: Job, steps_of: StepsOf, workspace: Workspace, spec: TokenizationSpec, write_shards: bool
) -> tuple[list[Receipt], dict[int, Probe], int]:
    """Each chunk's receipt, an audit's probes by chunk, and how many chunks were already done."""
    folder, stride = workspace.data, 1 + job.corpus.text_bytes // PROBED_BYTES
    rewrites = any(source.reading.clean or source.reading.redact for source in job.spec.sources)
    resumed: dict[int, Receipt] = {}
    # The index of each running chunk, and the input bytes read up to its end.
    in_flight: deque[tuple[int, int]] = deque()

    def tasks() -> Iterator[Task]:
        for index, (input_index, chunk, bytes_read) in enumerate(job.corpus.chunks()):
            path = workspace.receipts / f"{index:06d}.json"
            if receipt := resume.finished_receipt(path, folder):
                resumed[index] = receipt
                continue
            in_flight.append((index, bytes_read))
            steps, is_probed = (
                steps_of(index, input_index),
                not write_shards and index % stride == 0,
            )
            outputs = folder, path, write_shards, rewrites, is_probed
            yield Task(index, input_index, chunk, steps, spec, *outputs)

    receipts, probes, rows, total = {}, {}, 0, job.corpus.size
    job.progress("Tokenizing", 0, total, 0)
    with files.background_sync() as sync:
        for receipt, probe in job.runner.map(task.run, tasks()):
            index, bytes_read = in_flight.popleft()
            receipts[index] = receipt
            if probe:
                probes[index] = probe
            for name in receipt["files"].keys() - {ledger_name(index)}:
                sync(folder / name)
            rows += sum(receipt["outcomes"].values())
            job.progress("Tokenizing", bytes_read, total, rows)
    return [receipt for _, receipt in sorted((receipts | resumed).items())], probes, len(resumed)
