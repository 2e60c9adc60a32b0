"""Resume a Trainer checkpoint with the steps that it had, or refuse it."""

import json
import math
from pathlib import Path
from typing import Any, NoReturn

from dataprep.errors import DataprepError
from dataprep.support.aliases import Json

# The key of dataprep's record among a trainer state's `stateful_callbacks`.
RECORD = "DataprepCallback"
_NAMES = {"accumulation": "gradient_accumulation_steps", "order_version": "dataprep's order"}
_USE_THE_SAME = "Use the same folder and options as before"
_PASS_FILL = 'Pass rows_per_step="fill" to trainer_kwargs'


def record_in(checkpoint: str | Path) -> Json:
    """dataprep's record in a checkpoint, or an empty dict."""
    if not (path := Path(checkpoint, "trainer_state.json")).is_file():
        return {}
    records: Json = json.loads(path.read_bytes()).get("stateful_callbacks") or {}
    return dict(records.get(RECORD, {}).get("attributes", {}))


def seed_to_resume(record: Json, args_seed: int) -> int:
    """The seed of the order, where the user gave dataprep none. A checkpoint keeps its own, unless
    `args.seed` has changed since. A checkpoint that doesn't record `args.seed` didn't go by it."""
    if record.get("args_seed", args_seed) != args_seed:
        return args_seed
    return int(record.get("step_order", {}).get("seed", 0))


def check_same_steps(saved: Json, current: Json) -> None:
    """Both are a `Feed.step_order`."""
    differences = {
        name: "the folder's training rows have changed"
        if name == "rows"
        else f"{_NAMES.get(name, name)} was {_spelled(name, saved[name])} and is "
        f"{_spelled(name, value)}"
        for name, value in current.items()
        if saved.get(name, value) != value
    }
    if not differences:
        return
    remedy = _USE_THE_SAME
    if differences.keys() <= {"rows_per_step", "seed"}:
        keywords = (f"{name}={_spelled(name, saved[name])}" for name in differences)
        remedy = f"Pass {', '.join(keywords)} to trainer_kwargs"
    elif "rows_per_step" in differences and saved["rows_per_step"] is None:
        remedy = f"{_PASS_FILL}, with the same folder and options as before"
    _refuse(", and ".join(differences.values()), remedy)


def _spelled(name: str, value: Any) -> str:
    return '"fill"' if name == "rows_per_step" and value is None else str(value)


def check_unrecorded(state: Any, batches: int, accumulation: int, has_random_steps: bool) -> None:
    """Check a checkpoint that has no record of its plan. The checkpoint's place in the epoch still
    shows how many batches an epoch had on a rank."""
    if has_random_steps:
        _refuse("it has no record of its steps", f"{_PASS_FILL} if dataprep made its batches")
    epochs, steps = divmod(state.global_step, math.ceil(batches / accumulation))
    if not math.isclose(state.epoch, epochs + steps * accumulation / batches):
        _refuse("its epochs had another number of steps", _USE_THE_SAME)


def _refuse(difference: str, remedy: str) -> NoReturn:
    raise DataprepError(
        f"Resuming this checkpoint would skip and repeat rows: {difference}. {remedy}, or start a "
        "new run from the checkpoint's weights."
    )
