"""The keywords of the public functions, for editors, type checkers and `core.arguments.checked`.

`options.py` declares each option, and a test checks that these match. None means "not given".
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Literal, TypedDict

from dataprep.options import declarations as options
from dataprep.options.checking import DaskCluster, LoadedTokenizer, Off
from dataprep.support.aliases import PathLike

# A data frame's columns may be numbers.
Column = str | float | None


class ConversationKeywords(TypedDict, total=False):
    """The reading options that don't concern a validation split."""

    prompt_column: Column
    response_column: Column
    input_column: Column
    system_column: Column
    tools_column: Column
    reasoning_column: Column
    ignore_column: str | Iterable[str] | None
    messages_column: Column
    text_column: Column
    dialog_column: Column
    role_column: Column
    order_column: Column
    dialog_ids: options.DialogIds | None
    prose: options.Prose | None
    role: str | Iterable[str] | Mapping[Any, str] | Off | None
    system: str | None
    keep_whitespace: bool | None
    encoding: str | None
    delimiter: str | None
    quoting: options.Quoting | None
    no_header: bool | None
    sheet: str | None
    records_key: str | None
    dataset_split: str | None
    max_row_mib: float | None
    strict: bool | None
    where: str | Iterable[str] | None
    clean: str | Iterable[str] | None
    redact: str | Iterable[str] | None


class ReadKeywords(ConversationKeywords, total=False):
    split_by: Column


class SelectionKeywords(TypedDict, total=False):
    exclude: PathLike | Iterable[Any] | None
    dedupe: bool | None
    near_duplicates: bool | None
    similarity: float | None
    sample: int | None


class ContentKeywords(SelectionKeywords, total=False):
    model: PathLike | None
    tokenizer: PathLike | LoadedTokenizer | None
    max_len: int | None
    task: options.TaskChoice | None
    max_target_len: int | None
    source_lang: str | None
    target_lang: str | None
    overflow: options.Overflow | None
    train_on: options.TrainOn | None
    chat_template: PathLike | Off | None
    template_arg: str | Iterable[str] | Mapping[str, Any] | None
    prompt_format: str | None
    allow_special: bool | None
    max_unknown: float | None
    val_size: float | None
    val_file: PathLike | Iterable[Any] | None


class RunKeywords(TypedDict, total=False):
    engine: options.EngineChoice | None
    workers: int | None
    scheduler: str | DaskCluster | Off | None


class GateKeywords(TypedDict, total=False):
    max_truncated: float | None
    max_rejected: float | None
    max_dropped: float | None


class RecipeKeywords(TypedDict, total=False):
    gpu: str | None
    method: options.Method | None
    lora_rank: int | None
    lora_targets: str | None
    lora_dropout: float | None
    train_head: bool | None
    optimizer: options.Optimizer | None
    precision: options.Precision | None
    autocast: options.Autocast | None
    gradient_checkpointing: bool | None
    attention: options.Attention | None
    loss: options.LossChoice | None
    sharding: options.Sharding | None
    accumulation: int | None
    kbit_preparation: bool | None
    double_quantization: bool | None


# "fill" is for batches that are filled from the whole dataset, whatever the folder has stored.
RowsPerStep = int | Literal["fill"] | None


class _UnnamedBatchKeywords(TypedDict, total=False):
    pad_to_multiple_of: int | None
    world_size: int | None
    seed: int | None


class _NamedBatchKeywords(TypedDict, total=False):
    max_tokens: int | None
    batch_size: int | None
    pack: bool | None


class BatchKeywords(_NamedBatchKeywords, _UnnamedBatchKeywords, total=False):
    """The batching options that a build stores."""

    rows_per_step: int | None


class TrainerKeywords(_UnnamedBatchKeywords, total=False):
    """The batching options that `trainer_kwargs` doesn't name in its signature."""

    rows_per_step: RowsPerStep


class PlanKeywords(_NamedBatchKeywords, TrainerKeywords):
    """The batching options that are laid over a folder's."""


class LoaderKeywords(TypedDict, total=False):
    """The batching options that `loader` doesn't name in its signature, and DataLoader's own."""

    rows_per_step: RowsPerStep
    pad_to_multiple_of: int | None
    num_workers: int
    pin_memory: bool
    pin_memory_device: str | None
    persistent_workers: bool
    prefetch_factor: int | None
    timeout: float
    worker_init_fn: Callable[[int], None] | None
    multiprocessing_context: Any
    generator: Any


class ConvertKeywords(ConversationKeywords, SelectionKeywords):
    """The flags of `dataprep convert`."""


class ReportKeywords(PlanKeywords, GateKeywords):
    """The flags of `dataprep report`."""


class FitKeywords(RecipeKeywords, PlanKeywords):
    """The flags of `dataprep fit`."""


class BuildKeywords(
    ContentKeywords, ReadKeywords, RunKeywords, BatchKeywords, GateKeywords, RecipeKeywords
):
    """The flags of `dataprep build` and `dataprep audit`."""
