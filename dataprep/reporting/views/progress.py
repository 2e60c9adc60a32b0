"""The progress bar, on stderr."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.progress import Progress as Bar

from dataprep.support.aliases import Progress


@contextmanager
def progress_bar(enabled: bool) -> Iterator[Progress]:
    """Shows a bar if stderr is a terminal, and yields the function that moves it."""
    console = Console(stderr=True)
    bar = Bar(
        TextColumn("{task.description}"),
        BarColumn(),
        TaskProgressColumn(),
        TextColumn("{task.fields[rate]}"),
        TimeRemainingColumn(),
        console=console,
        transient=True,
        refresh_per_second=4,
        redirect_stdout=False,
        disable=not (enabled and console.is_terminal),
    )
    current, task, started = "", None, 0.0

    def update(stage: str, done: int, total: int, rows: int) -> None:
        nonlocal current, task, started
        if task is None or stage != current:
            if task is not None:
                bar.remove_task(task)
            task = bar.add_task(stage, total=total or None, rate="")
            current, started = stage, time.monotonic()
        speed = rows / max(time.monotonic() - started, 0.1)
        bar.update(task, completed=done, rate=f"{rows:,} rows, {speed:,.0f}/s" if rows else "")

    # Older releases of rich print an empty line when even a disabled bar stops.
    with nullcontext() if bar.disable else bar:
        yield update
