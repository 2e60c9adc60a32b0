"""Real worker processes, a real cluster on loopback, and real kills."""

import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from distributed import LocalCluster

import dataprep
from dataprep.support.processes import interrupts_held
from tests.helpers import folder_bytes, python, random_pairs, write_csv, write_jsonl

EVERY_STEP = """
max_len = 100
exclude = "test.txt"
dedupe = true
near_duplicates = true
sample = 900
val_size = 0.1

[[source]]
input = "a.csv"
share = 0.7
where = "customer > 2"
clean = ["html", "quotes", "signatures", "mojibake"]
redact = ["email", "phone", "card"]
split_by = "customer"

[[source]]
input = "b.jsonl"
"""


@pytest.fixture
def config(small_chunks):
    """Two sources, in which every step finds something to do."""
    pairs = random_pairs(600)
    rows = [(q, f"<p>{a} care@example.com</p>", n % 60) for n, (q, a) in enumerate(pairs)]
    write_csv(Path("a.csv"), rows, ("question", "answer", "customer"))
    others = random_pairs(600, seed=1)
    others += [*others[:9], *((q.upper(), a) for q, a in others[9:18])]
    write_jsonl(Path("b.jsonl"), [{"q": question, "a": answer} for question, answer in others])
    Path("test.txt").write_text("\n".join(q for q, _ in pairs[:50] if len(q) > 40), "utf-8")
    Path("mix.toml").write_text(EVERY_STEP)
    return "mix.toml"


def once_chunks_are_done(count, out, action):
    def watch():
        deadline = time.monotonic() + 120
        while len(list(Path(f"{out}.partial").glob("*/receipts/*.json"))) < count:
            if time.monotonic() > deadline:
                return
            time.sleep(0.002)
        action()

    thread = threading.Thread(target=watch, daemon=True)
    thread.start()
    return thread


def test_every_executor_writes_the_same_bytes_even_if_a_worker_is_killed(build, config):
    data = build(
        None,
        config=config,
    )
    steps = {s["name"] for s in data.report().to_dict()["steps"] if s["set_aside"] + s["changed"]}
    assert len(steps) == 8
    clean, killed = folder_bytes(data.path), []

    def kill(pid):
        os.kill(pid, signal.SIGKILL)
        killed.append(pid)

    with ThreadPoolExecutor(3) as threads:
        assert (
            folder_bytes(
                build(
                    None,
                    config=config,
                    executor=threads,
                ).path
            )
            == clean
        )

    def kill_local_worker():
        children = psutil.Process().children()
        kill(next(child.pid for child in children if "LokyProcess" in " ".join(child.cmdline())))

    once_chunks_are_done(5, "local", kill_local_worker)
    assert (
        folder_bytes(
            build(
                None,
                config=config,
                workers=3,
                out="local",
            ).path
        )
        == clean
    )

    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with LocalCluster(
        n_workers=2, threads_per_worker=1, processes=True, silence_logs=50, **loopback
    ) as cluster:
        once_chunks_are_done(5, "dask", lambda: kill(cluster.workers[0].pid))
        data = build(
            None,
            config=config,
            scheduler=cluster.scheduler_address,
            out="dask",
        )
        assert folder_bytes(data.path) == clean
    assert len(killed) == 2


# Dies at the nth time that it renames or removes something, which is where a build's state changes.
DYING_BUILDS = """
import os, signal, sys
import dataprep.api.functions, dataprep.sources.parts, transformers
transformers.AutoTokenizer, transformers.PreTrainedTokenizerFast
dataprep.sources.parts.CHUNK_BYTES = 2048

def build(point):
    steps = iter(range(point))
    def mortal(real):
        def step(*arguments, **options):
            if next(steps, None) is None:
                os.kill(os.getpid(), signal.SIGKILL)
            return real(*arguments, **options)
        return step
    os.replace, os.rename, os.rmdir = map(mortal, (os.replace, os.rename, os.rmdir))
    dataprep.build("data.csv", tokenizer=sys.argv[1], out=f"out{point}", overwrite=True, workers=1)

for point in range(int(sys.argv[2])):
    if (child := os.fork()) == 0:
        build(point)
        os._exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
"""


def test_a_kill_at_any_point_leaves_the_old_folder_or_the_new(chatml, small_chunks):
    points = 44
    write_csv(Path("data.csv"), random_pairs(45))
    options = {"tokenizer": chatml, "workers": 1}
    old = folder_bytes(dataprep.build("data.csv", out="old", max_len=64, **options).path)
    new = folder_bytes(dataprep.build("data.csv", out="new", **options).path)
    for point in range(points):
        shutil.copytree("old", f"out{point}")
    run = python("-c", DYING_BUILDS, chatml, points, env={"TMPDIR": os.getcwd()})
    codes = list(map(int, run.stdout.split()))
    assert (codes[0], codes[-1], len(codes)) == (-signal.SIGKILL, 0, points), run.stderr
    assert codes.count(-signal.SIGKILL) > 25
    for point in range(codes.index(0)):
        out = f"out{point}"
        assert not Path(out).exists() or folder_bytes(out) in (old, new)
        assert (
            folder_bytes(dataprep.build("data.csv", out=out, overwrite=True, **options).path) == new
        )
        assert not Path(f"{out}.partial").exists()


UNGUARDED = """
import sys, dataprep, dataprep.sources.parts
dataprep.sources.parts.CHUNK_BYTES = 2048
print("started", flush=True)
dataprep.build(config="mix.toml", tokenizer=sys.argv[1], out="out", workers=2)
print(sorted({"torch", "transformers"} & set(sys.modules)))
"""


def test_a_script_with_no_main_guard_is_killed_and_resumes(config, chatml):
    clean = folder_bytes(dataprep.build(config=config, tokenizer=chatml, workers=1).path)
    Path("script.py").write_text(UNGUARDED)
    environment, family = {**os.environ, "TMPDIR": os.getcwd()}, []
    command = [sys.executable, "script.py", chatml]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, env=environment
    ) as driver:

        def kill():
            family.extend(psutil.Process(driver.pid).children())
            driver.kill()

        once_chunks_are_done(5, "out", kill).join()
    assert driver.returncode == -signal.SIGKILL
    _, alive = psutil.wait_procs(family, timeout=10)
    assert family
    assert all(process.status() == psutil.STATUS_ZOMBIE for process in alive)
    assert not Path("out").exists()
    run = python("script.py", chatml)
    assert (run.stdout, run.stderr) == ("started\n[]\n", "")
    assert folder_bytes("out") == clean


def test_a_progress_bar_of_a_download_leaves_no_warning_at_exit():
    script = (
        "from dataprep.support.processes import tokenizer_process\n"
        "with tokenizer_process() as process:\n"
        "    process.submit(exec, 'import tqdm; tqdm.tqdm(disable=True)').result()"
    )
    run = python("-c", script)
    assert (run.returncode, run.stderr) == (0, "")


# Interrupts its workers again and again while they start, and then itself.
INTERRUPTED = """
import os, signal, time, psutil
from dataprep.support.processes import local_pool
signal.signal(signal.SIGINT, signal.default_int_handler)
pool = local_pool(2)
try:
    answer = pool.submit(abs, -1)
    workers = [p for p in psutil.Process().children() if "LokyProcess" in " ".join(p.cmdline())]
    for _ in range(20):
        for worker in workers:
            worker.send_signal(signal.SIGINT)
        time.sleep(0.01)
    print(len(workers), answer.result())
    os.kill(os.getpid(), signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    print("interrupted")
finally:
    pool.shutdown(kill_workers=True)
"""


def test_ctrl_c_reaches_the_driver_and_no_worker_that_is_starting():
    run = python("-c", INTERRUPTED)
    assert (run.stdout, run.stderr) == ("2 1\ninterrupted\n", "")


def test_ctrl_c_waits_for_the_end_of_a_held_block():
    done, handler = [], signal.signal(signal.SIGINT, signal.default_int_handler)

    def interrupted_work():
        with interrupts_held():
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.05)
            done.append("all")

    try:
        with pytest.raises(KeyboardInterrupt):
            interrupted_work()
    finally:
        signal.signal(signal.SIGINT, handler)
    assert done == ["all"]
