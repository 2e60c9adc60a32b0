"""Make flags of the option classes, so that each option is declared once."""

import inspect
from collections.abc import Callable
from dataclasses import Field, fields
from inspect import Parameter
from typing import Annotated, Any, TypeVar

import typer

from dataprep.options.declarations import Options, flag

Command = TypeVar("Command", bound=Callable[..., None])
# These also get a --no- form, since they may be on by default or by a folder's stored options.
_NEGATABLE = (
    "pack",
    "kbit_preparation",
    "gradient_checkpointing",
    "double_quantization",
    "train_head",
)
# Trainer's own names for flags.
_ALIASES = {"optimizer": ["--optim"]}
# These are one text once they are checked, and may be given several times.
_REPEATABLE = ("where", "val_file")


def with_flags(
    without: tuple[str, ...] = (), **panels: type[Options]
) -> Callable[[Command], Command]:
    """Replace a command's `**options` with a flag for each field. Keywords are titles in --help."""

    def decorate(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
        for title, kind in panels.items():
            parameters += (_as_parameter(s, title) for s in fields(kind) if s.name not in without)
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def _as_parameter(spec: Field[Any], panel: str) -> Parameter:
    negation = f"/{flag(f'no_{spec.name}')}" if spec.name in _NEGATABLE else ""
    option = typer.Option(
        flag(spec.name) + negation,
        *_ALIASES.get(spec.name, ()),
        help=spec.metadata["help"],
        metavar=spec.metadata["metavar"],
        rich_help_panel=spec.metadata["panel"] or panel,
        show_default=str(spec.default) if spec.default else False,
    )
    kind = list[str] if spec.name in _REPEATABLE else spec.type
    # None stands for "not given", which lets a folder's stored default apply.
    annotation = Annotated[kind | None, option]  # type: ignore[valid-type]
    return Parameter(spec.name, Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def given(options: dict[str, Any]) -> dict[str, Any]:
    """The flags that were given. In --prompt-format, a typed \\n or \\t becomes that character."""
    found = {name: value for name, value in options.items() if value is not None}
    if "prompt_format" in found:
        found["prompt_format"] = found["prompt_format"].replace("\\n", "\n").replace("\\t", "\t")
    return found
