"""Check the arguments of public functions against their annotations. Python doesn't, and would take
`pack="false"` as true."""

import inspect
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Executor
from functools import wraps
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, cast, get_args, get_origin

from dataprep.core.wording import preview, quoted
from dataprep.errors import UsageError

Function = TypeVar("Function", bound=Callable[..., Any])

# Types for which `isinstance` won't do. Each has its wording for the error, and its check.
_RULES: dict[Any, tuple[str, Callable[[Any], bool]]] = {
    bool: ("True or False", lambda v: v is None or (isinstance(v, Real) and v in (0, 1))),
    int: ("a whole number", lambda v: isinstance(v, Integral) and v is not True),
    float: ("a number", lambda v: isinstance(v, Real) and v is not True),
    # A Dask client has `submit`, and is no Executor.
    Executor: ("an Executor", lambda v: hasattr(v, "submit")),
}
_NOUNS = {str: "text", os.PathLike: "a path", Iterable: "a list", Mapping: "a dict"}


def checked(function: Function) -> Function:
    """Raise `UsageError` for an argument of the wrong type, also in `**keywords: Unpack[...]`."""
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    annotations = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    for keywords in (p for p in parameters if p.kind == p.VAR_KEYWORD):
        annotations |= get_args(annotations.pop(keywords.name))[0].__annotations__

    def check(name: str, value: Any) -> Any:
        annotation = annotations.get(name, Any)
        return value if annotation is Any else _conform(name, value, annotation)

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        args = (*map(check, positional, args), *args[len(positional) :])
        return function(*args, **{name: check(name, value) for name, value in kwargs.items()})

    return cast(Function, wrapper)


def _conform(name: str, value: Any, annotation: Any) -> Any:
    """The value as one of the annotation's types."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = get_args(annotation) if is_union else (annotation,)
    if getattr(value, "ndim", None) == 0:  # a scalar of NumPy or torch, which JSON can't store
        value = value.item()
    if value is False and os.PathLike[str] in kinds and NoneType in kinds:  # as in html=False
        return None
    rules = {kind: _rule(kind) for kind in kinds}
    if any(passes(value) for _, passes in rules.values()):
        return value
    if str in kinds and (value == str(value)) is True:  # such as datasets.Split.TRAIN
        return str(value)
    wanted = " or ".join(noun for kind, (noun, _) in rules.items() if kind is not NoneType)
    raise UsageError(f"{name} is {preview(repr(value), 60)}. Give {wanted}.")


def _rule(kind: Any) -> tuple[str, Callable[[Any], bool]]:
    origin, choices = get_origin(kind) or kind, get_args(kind)
    if origin is Literal:
        return f"one of {quoted(choices)}", lambda v: isinstance(v, str) and v in choices
    noun = _NOUNS.get(origin, f"a {origin.__name__}")
    return _RULES.get(origin, (noun, lambda v: isinstance(v, origin)))
