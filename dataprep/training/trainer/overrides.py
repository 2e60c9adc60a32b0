"""Remember what the user asked for, in the training arguments that dataprep must change."""

from enum import IntEnum
from typing import Any


class _Override(IntEnum):
    """A number that dataprep has put in the place of the user's, which it keeps as `asked`.

    The mark is on the value, and not on the arguments, so that any assignment removes the mark:
    even `args.per_device_train_batch_size = 1`, where dataprep had set 1 too. It is an enum because
    `TrainingArguments.to_dict` turns enums into plain values for the loggers.
    """

    asked: int
    __repr__ = int.__repr__

    def __deepcopy__(self, memo: Any) -> "_Override":
        return self

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        """Pickled as a plain number, so that training_args.bin loads without dataprep."""
        return int, (int(self),)


def asked(args: Any, name: str) -> int:
    """The user's own value of a whole-number argument."""
    value = getattr(args, name)
    return value.asked if isinstance(value, _Override) else int(value)


def override(args: Any, name: str, value: int) -> None:
    make_enum: Any = _Override  # called with a name and members, an enum makes a subclass
    [marked] = make_enum("Override", {name: value})
    marked.asked = asked(args, name)
    setattr(args, name, marked)


def is_overridden(args: Any, name: str) -> bool:
    return isinstance(getattr(args, name), _Override)
