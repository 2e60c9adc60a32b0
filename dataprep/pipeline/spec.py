"""What a build or an audit is asked to do, as its flags or keywords say."""

import os
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import dataclass
from typing import Any

from dataprep.core.outputs import Output
from dataprep.options import (
    BatchOptions,
    ContentOptions,
    FitOptions,
    GateOptions,
    ReadOptions,
    RunOptions,
    split_keywords,
)


@dataclass(frozen=True)
class SourceSpec:
    """Inputs that are read with the same options."""

    inputs: Any
    reading: ReadOptions


@dataclass(frozen=True, kw_only=True)
class BuildSpec:
    """The checked options of one build or audit."""

    sources: tuple[SourceSpec, ...]
    content: ContentOptions
    running: RunOptions
    batching: BatchOptions
    gates: GateOptions
    # Set if the user asks whether the rows fit a GPU.
    recipe: FitOptions | None
    # A tokenizer that the user loaded. `content` then holds only its name.
    tokenizer: Any
    executor: Executor | None
    # The report's page, which is checked against the inputs before they are read.
    page: Output | None = None

    @classmethod
    def from_keywords(
        cls, inputs: Any, keywords: Mapping[str, Any], executor: Executor | None = None
    ) -> "BuildSpec":
        """A spec of one source."""
        reading, content, running, batching, recipe, gates = split_keywords(
            keywords, ReadOptions, ContentOptions, RunOptions, BatchOptions, FitOptions, GateOptions
        )
        content = {k: os.fspath(v) if isinstance(v, os.PathLike) else v for k, v in content.items()}
        tokenizer = None
        if not isinstance(content.get("tokenizer", ""), str):
            tokenizer = content["tokenizer"]
            name = getattr(tokenizer, "name_or_path", "")
            content["tokenizer"] = name or type(tokenizer).__name__
        return cls(
            sources=(SourceSpec(inputs, ReadOptions(**reading)),),
            content=ContentOptions(**content),
            running=RunOptions(**running),
            batching=BatchOptions(**batching),
            gates=GateOptions(**gates),
            recipe=FitOptions(**recipe) if recipe else None,
            tokenizer=tokenizer,
            executor=executor,
        )
