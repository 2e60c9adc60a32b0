"""Tell which optimizer a trainer will use, in the names of `fit`."""

from collections.abc import Mapping
from typing import Any, NoReturn

from dataprep.errors import DataprepError
from dataprep.options.declarations import OPTIMIZERS


def _refuse(what: str) -> NoReturn:
    raise DataprepError(
        f"dataprep can't size {what}. Name the nearest one with optimizer=, such as "
        '"adamw-foreach", which takes the most of those that dataprep knows.'
    )


def optimizer_of(args: Any, trainer: Any = None) -> str:
    """`args` and `trainer` may be None. Raises for an optimizer whose memory is unknown."""
    if args is None:
        return "adamw"
    if trainer is not None:
        if made := trainer.optimizer:
            made = getattr(made, "optimizer", made)  # inside accelerate's wrapper
            settings = made.defaults | vars(getattr(made, "args", made))
            return _of_class(type(made), settings | {"is_paged": getattr(made, "is_paged", False)})
        if trainer.optimizer_cls_and_kwargs:
            return _of_class(*trainer.optimizer_cls_and_kwargs)
        if not type(trainer).create_optimizer.__module__.startswith(("transformers.", "trl.")):
            _refuse(f"the optimizer that {type(trainer).__name__}.create_optimizer makes")
    name = str(getattr(args.optim, "value", args.optim))
    if name not in OPTIMIZERS:
        _refuse(f"the optimizer {name}")
    if args.optim_args:
        _refuse(f"the optimizer {name} with optim_args")
    return OPTIMIZERS[name]


def _of_class(kind: type, settings: Mapping[str, Any]) -> str:
    library, name = kind.__module__.partition(".")[0], kind.__name__
    if library == "torch" and name in ("Adam", "AdamW") and not settings.get("amsgrad"):
        return "adamw" if settings.get("fused") else "adamw-foreach"
    if library == "torch" and name == "SGD" and not settings.get("momentum"):
        return "sgd"
    if library == "transformers" and name == "Adafactor" and settings.get("beta1") is None:
        return "adafactor"
    if library == "bitsandbytes" and "Adam" in name:
        is_8bit = name.endswith("8bit") or settings.get("optim_bits") == 8
        if name.startswith("Paged") or settings.get("is_paged"):
            return "paged-adamw-8bit" if is_8bit else "paged-adamw"
        if is_8bit:
            return "adamw-8bit"
    _refuse(f"{library}'s optimizer {name} with these settings")
