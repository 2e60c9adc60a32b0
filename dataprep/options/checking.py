"""Check the arguments of public functions against their annotations. Python doesn't, and would take
`pack="false"` as true."""

import inspect
import os
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from types import NoneType, UnionType
from typing import Any, Literal, Protocol, TypeVar, Union, get_args, get_origin, runtime_checkable

from dataprep.errors import UsageError
from dataprep.support.wording import preview, quoted

Function = TypeVar("Function", bound=Callable[..., Any])
# Lets an option be written as in `html=wanted and "report.html"`.
Off = Literal[False]


@runtime_checkable
class LoadedTokenizer(Protocol):
    def save_pretrained(self, save_directory: Any, /) -> Any: ...


@runtime_checkable
class LoadedModel(Protocol):
    def parameters(self) -> Any: ...


@runtime_checkable
class MadeTrainer(Protocol):
    def get_train_dataloader(self) -> Any: ...


@runtime_checkable
class TrainerArguments(Protocol):
    per_device_train_batch_size: int


@runtime_checkable
class OpenedFolder(Protocol):
    """A `Prepared`, which can't name itself in annotations that are read at import."""

    path: Path

    def trainer_kwargs(self, model: Any, args: Any, /) -> Any: ...


@runtime_checkable
class DaskCluster(Protocol):
    @property
    def scheduler_address(self) -> str: ...


# The types for which `isinstance` won't do. A Dask client has `submit`, and is no Executor.
_CHECKS: dict[Any, Callable[[Any], bool]] = {
    bool: lambda value: value is None or (isinstance(value, Real) and value in (0, 1)),
    int: lambda value: isinstance(value, Integral) and value is not True,
    float: lambda value: isinstance(value, Real) and value is not True,
    Executor: lambda value: hasattr(value, "submit"),
}
_NOUNS: dict[Any, str] = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    os.PathLike: "a path",
    Iterable: "a list",
    Callable: "a function",
    Executor: "a running executor",
    LoadedTokenizer: "a loaded transformers tokenizer",
    LoadedModel: "a loaded model",
    MadeTrainer: "a trainer, such as Trainer(model, args) returns",
    TrainerArguments: "transformers' TrainingArguments",
    OpenedFolder: "what dataprep.load returns",
}


def checked(function: Function) -> Function:
    """Raise `UsageError` for an argument of the wrong type, also in `**keywords: Unpack[...]`."""
    parameters = inspect.signature(function).parameters.values()
    positional = [p.name for p in parameters if p.kind == p.POSITIONAL_OR_KEYWORD]
    annotations = {p.name: p.annotation for p in parameters if p.annotation is not p.empty}
    for keywords in (p for p in parameters if p.kind == p.VAR_KEYWORD):
        annotations |= get_args(annotations.pop(keywords.name))[0].__annotations__

    def check(name: str, value: Any) -> Any:
        annotation = annotations.get(name, Any)
        return value if annotation is Any else conform(name, value, annotation)

    @wraps(function)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        args = (*map(check, positional, args), *args[len(positional) :])
        return function(*args, **{name: check(name, value) for name, value in kwargs.items()})

    return wrapper  # type: ignore[return-value]


def conform(name: str, value: Any, annotation: Any) -> Any:
    """The value as one of the annotation's types."""
    is_union = get_origin(annotation) in (Union, UnionType)
    kinds = get_args(annotation) if is_union else (annotation,)
    if getattr(value, "ndim", None) == 0:  # a scalar of NumPy or torch, which JSON can't store
        value = value.item()
    is_path = os.PathLike[str] in kinds and isinstance(value, str | Path)
    if is_path and "\0" in str(value):
        raise UsageError(f"{name} holds a NUL, which no path can. Delete that.")
    if not isinstance(value, type) and any(_is_a(value, kind) for kind in kinds):
        return value
    if str in kinds and (value == str(value)) is True:  # such as datasets.Split.TRAIN
        return str(value)
    wanted = " or ".join(_noun(kind) for kind in kinds if kind not in (NoneType, Off))
    is_misplaced = isinstance(value, MadeTrainer) and not isinstance(value, type)
    hint = " fit and preflight take a trainer as trainer=." if is_misplaced else ""
    raise UsageError(f"{name} is {preview(repr(value), 60)}. Give {wanted}.{hint}")


def _is_a(value: Any, kind: Any) -> bool:
    origin = get_origin(kind) or kind
    if origin is Literal:
        return isinstance(value, str | bool) and value in get_args(kind)
    return _CHECKS[origin](value) if origin in _CHECKS else isinstance(value, origin)


def _noun(kind: Any) -> str:
    origin = get_origin(kind) or kind
    if origin is Literal:
        return f"one of {quoted(get_args(kind))}"
    return _NOUNS.get(origin, f"a {origin.__name__}")
