"""Change the methods and attributes of one trainer, and leave its class as it is."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial, update_wrapper
from typing import Any


def around(method: Any, wrapper: Callable[..., Any]) -> Any:
    """A function that calls `wrapper(method, ...)`, and has the method's name and signature."""
    return update_wrapper(partial(wrapper, method), method)


def wrap(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    setattr(owner, name, around(getattr(owner, name), wrapper))


@contextmanager
def replaced(owner: Any, **values: Any) -> Iterator[None]:
    """Give an object these attributes for a while."""
    own = {name: vars(owner)[name] for name in values if name in vars(owner)}
    vars(owner).update(values)
    try:
        yield
    finally:
        for name in values:
            del vars(owner)[name]
        vars(owner).update(own)
