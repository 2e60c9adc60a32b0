"""Tell the user what a run will be."""

import sys
from typing import Any

from dataprep.planning.shapes import Shapes, ceil_div
from dataprep.support.processes import launcher_rank
from dataprep.support.wording import counted, printable
from dataprep.training.loader.feed import Feed
from dataprep.training.trainer import arguments


def say(sentence: str) -> None:
    """On stderr, and on the first rank alone."""
    if launcher_rank()[0] == 0:
        print(f"dataprep: {printable(sentence)}", file=sys.stderr)


def describe_run(args: Any, train: Feed, *evaluated: Feed) -> str:
    """One sentence: the steps, their rows, and the worst batch."""
    asked_rows = arguments.rows_on_a_rank(args) * args.world_size
    schedule = train.schedule
    if rows_per_step := train.options.rows_per_step:
        per_epoch = schedule.steps
        rows = counted(min(rows_per_step, schedule.examples), "random row")
    else:
        per_epoch = ceil_div(schedule.steps, train.accumulation)
        rows = f"{schedule.examples / per_epoch:,.1f} rows on average"
    if train.options.rows_per_step != asked_rows:
        setting = train.options.rows_per_step or '"fill"'
        rows += f" (by rows_per_step={setting}, in the place of your batch size's {asked_rows:,})"
    steps = counted(arguments.steps_of(args, per_epoch), "optimizer step")
    worst = Shapes.joined([feed.schedule.shapes for feed in (train, *evaluated)]).worst
    return (
        f"The run has {steps} of {rows}, and its worst batch is {worst} = {worst.tokens:,} tokens."
    )
