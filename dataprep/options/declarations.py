"""The option classes. Each field is a Python keyword and, with dashes, a command-line flag."""

import codecs
import difflib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Literal, Self, TypeVar, get_args

from dataprep.errors import UsageError

DEFAULT_MAX_LEN = 2048
DELIMITER_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|"}
ROLES = ("system", "user", "assistant", "tool")
# In --role, what stands for a speaker whose messages are left out.
SKIP = "skip"
# What a manifest holds in the place of --where.
NOT_STORED = "YOUR_FILTER"
# In --dataset-split, what reads every split alike.
ALL_SPLITS = "all"
# Wherever these are given, in flags, at the top of a config or in a source, they all hold.
ADDING_UP = ("where", "clean", "redact", "exclude", "ignore_column", "role", "template_arg")
ROW_STEPS = ("where", "clean", "redact", "exclude")
CLEANERS = ("html", "quotes", "signatures", "mojibake")
REDACTORS = ("email", "phone", "card")
# The title in --help of the flags that choose and change rows.
CURATION = "Curation"
# A template gets these from the row, so no template argument may set them.
OWN_TEMPLATE_VARIABLES = ("messages", "tools", "add_generation_prompt")
_PYTHON_CONSTANTS = {"True": "true", "False": "false", "None": "null"}
T = TypeVar("T")

Quoting = Literal["auto", "csv", "none"]
Prose = Literal["paragraph", "line", "file"]
TaskChoice = Literal["auto", "causal", "seq2seq"]
DialogIds = Literal["global", "per-file"]
Overflow = Literal["auto", "trim", "drop", "split", "error"]
TrainOn = Literal["answers", "last", "all"]
EngineChoice = Literal["auto", "reference"]
Method = Literal["full", "lora", "qlora"]
# Each of these lists has dataprep's names, and then transformers' spellings of them.
Optimizer = Literal[
    "adamw",
    "adamw-foreach",
    "adamw-8bit",
    "paged-adamw",
    "paged-adamw-8bit",
    "adafactor",
    "sgd",
    "adamw_torch_fused",
    "adamw_torch",
    "adamw_8bit",
    "adamw_bnb_8bit",
    "paged_adamw_32bit",
    "paged_adamw_8bit",
]
Precision = Literal["fp32", "bf16", "fp16", "float32", "bfloat16", "float16"]
Autocast = Literal["none", "bf16", "fp16", "no", "bfloat16", "float16"]
# dataprep's name for each of Trainer's `optim` values that it can predict.
OPTIMIZERS = {
    "adamw_torch_fused": "adamw",
    "adamw_torch": "adamw-foreach",
    "adamw_8bit": "adamw-8bit",
    "adamw_bnb_8bit": "adamw-8bit",
    "paged_adamw_32bit": "paged-adamw",
    "paged_adamw_8bit": "paged-adamw-8bit",
    "adafactor": "adafactor",
    "sgd": "sgd",
}
DTYPE_NAMES = {"float32": "fp32", "bfloat16": "bf16", "float16": "fp16", "no": "none"}
Attention = Literal["sdpa", "eager", "flash_attention_2"]
LossChoice = Literal["full", "fused", "liger"]
# The names of `core.codes.Note`.
NoteName = Literal[
    "cleaned",
    "redacted",
    "messages-left-out",
    "repeated",
    "turns-dropped",
    "prompt-cut",
    "answer-cut",
    "split",
    "special-text",
    "content-discarded",
    "mojibake",
    "merged-rows",
]
Sharding = Literal["auto", "none", "ddp", "fsdp", "fsdp1", "zero2", "zero3", "split"]


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def option(
    default: T,
    help: str,
    *,
    minimum: float | None = None,
    metavar: str | None = None,
    panel: str | None = None,
) -> T:
    """A field of an option class. Give a number its lower bound as `minimum`. `panel` puts the
    flag under another title in --help than its class has."""
    metadata = {"help": help, "minimum": minimum, "metavar": metavar, "panel": panel}
    return field(default=default, metadata=metadata)


def curation(default: T, help: str, metavar: str | None = None, minimum: float | None = None) -> T:
    return option(default, help, minimum=minimum, metavar=metavar, panel=CURATION)


@dataclass(frozen=True, kw_only=True)
class Options:
    """Checks each number against its lower bound. Types and choices are checked where a value comes
    in: by Typer for a flag, and by `core.arguments.checked` for a keyword."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value, minimum = getattr(self, spec.name), spec.metadata.get("minimum")
            if value is None or minimum is None:
                continue
            is_whole = int in (spec.type, *get_args(spec.type))
            if not value >= minimum:  # not `<`, which NaN would pass
                noun = "whole number" if is_whole else "number"
                raise UsageError(
                    f"{flag(spec.name)} is {value!r}. Give a {noun} of at least {minimum}."
                )
            # 16 and 16.0 must give the same manifest.
            object.__setattr__(self, spec.name, int(value) if is_whole else float(value))

    @classmethod
    def from_stored(cls, values: Mapping[str, Any]) -> Self:
        """Options from a manifest. They aren't checked again: a folder must open even where a
        value would now be refused, such as an encoding that only Windows has."""
        options = cls()
        vars(options).update(values)
        return options

    def non_defaults(self) -> dict[str, Any]:
        """The options that aren't at their defaults."""
        values = {spec.name: (getattr(self, spec.name), spec.default) for spec in fields(self)}
        return {name: value for name, (value, default) in values.items() if value != default}


@dataclass(frozen=True, kw_only=True)
class ReadOptions(Options):
    """How input becomes conversations. Each source of a mix has its own."""

    prompt_column: str | None = option(None, "Column with the prompt.", metavar="NAME")
    response_column: str | None = option(None, "Column with the answer.", metavar="NAME")
    input_column: str | None = option(
        None, "Column to append to the prompt, or none. Default: Alpaca's.", metavar="NAME"
    )
    system_column: str | None = option(
        None, "Column with the system message, or none. Default: system.", metavar="NAME"
    )
    tools_column: str | None = option(
        None, "Column with tool definitions, or none. Default: tools.", metavar="NAME"
    )
    reasoning_column: str | None = option(
        None, "Column with a pair's reasoning, or none. Default: reasoning.", metavar="NAME"
    )
    ignore_column: list[str] | None = option(
        None, "Read as if this column weren't there. Repeatable.", metavar="NAME"
    )
    messages_column: str | None = option(None, "Column with a list of messages.", metavar="NAME")
    text_column: str | None = option(
        None, "Column trained in full; with --dialog-column, a message's text.", metavar="NAME"
    )
    dialog_column: str | None = option(
        None, "One message a row: the column that names its dialog.", metavar="NAME"
    )
    role_column: str | None = option(
        None, "One message a row: the column that names its speaker.", metavar="NAME"
    )
    order_column: str | None = option(
        None, "One message a row: sort each dialog by this number, date or text.", metavar="NAME"
    )
    dialog_ids: DialogIds | None = option(
        None, "One message a row: whether an id in two files is one dialog (global) or two."
    )
    prose: Prose | None = option(None, "Read running text, with a row for each of these.")
    role: list[str] | None = option(
        None, "Map a speaker, as in agent=assistant or bot=skip. Repeatable.", metavar="NAME=ROLE"
    )
    system: str | None = option(None, "System message for rows that have none.", metavar="TEXT")
    keep_whitespace: bool = option(False, "Don't strip messages.")
    encoding: str | None = option(None, "Text encoding. Default: detected.", metavar="NAME")
    delimiter: str | None = option(
        None, "One character, or comma, semicolon, tab or pipe. Default: detected.", metavar="CHAR"
    )
    quoting: Quoting = option("auto", "Whether quotes enclose cells.")
    no_header: bool = option(False, "The table has no header; its columns are named 1, 2, …")
    sheet: str | None = option(None, "Sheet of a workbook.", metavar="NAME")
    records_key: str | None = option(
        None, "Key of a JSON object that holds the records; dots for nesting.", metavar="KEY"
    )
    dataset_split: str | None = option(
        None,
        "Split of a dataset, of files or of a split column, or all. Default: train.",
        metavar="NAME",
    )
    max_row_mib: float = option(16.0, "Largest input row, in MiB.", minimum=0.001)
    strict: bool = option(False, "Stop at the first row that can't be read.")
    where: str | None = curation(
        None,
        'Keep the input rows for which this SQL holds, as in "score >= 4". Repeatable.',
        "EXPR",
    )
    clean: list[str] | None = curation(None, f"Any of {','.join(CLEANERS)}.", "KINDS")
    redact: list[str] | None = curation(None, f"Any of {','.join(REDACTORS)}.", "KINDS")
    split_by: str | None = curation(
        None, "With --val-size, keep each value of this column on one side.", "NAME"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, known in (("clean", CLEANERS), ("redact", REDACTORS)):
            object.__setattr__(self, name, _kinds(name, getattr(self, name), known))
        object.__setattr__(self, "where", _all_of(self.where))
        for name, value in self.non_defaults().items():
            if name == "ignore_column":
                object.__setattr__(self, name, [str(one) for one in _as_list(value) or ()] or None)
            elif name.endswith(("_column", "_by")):  # a frame's columns may be numbers
                object.__setattr__(self, name, str(value))
        object.__setattr__(self, "role", each_value("role", self.role) or None)
        for pair in self.role or ():
            if (
                not isinstance(pair, str)
                or "=" not in pair
                or pair.rpartition("=")[2].strip() not in (*ROLES, SKIP)
            ):
                raise UsageError(
                    f"--role is {pair!r}. Write NAME=ROLE, with a role among {', '.join(ROLES)}, "
                    f"or NAME={SKIP}."
                )
        if self.delimiter is not None:
            delimiter = {**DELIMITER_NAMES, "\\t": "\t"}.get(self.delimiter, self.delimiter)
            if len(delimiter.encode()) != 1 or delimiter in '"\r\n':
                raise UsageError(
                    f"--delimiter is {self.delimiter!r}. Give one ASCII character, "
                    f"or one of {', '.join(DELIMITER_NAMES)}."
                )
            object.__setattr__(self, "delimiter", delimiter)
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except LookupError:
                raise UsageError(
                    f"--encoding {self.encoding!r} is unknown. Try utf-8, cp1251, cp949 or cp1252."
                ) from None
            object.__setattr__(self, "encoding", codecs.lookup(self.encoding).name)
        if self.max_row_mib > 1024:  # a chunk's tokens are counted in 32 bits
            raise UsageError(f"--max-row-mib is {self.max_row_mib:g}. Give at most 1024.")
        for name in ("role_column", "order_column"):
            if getattr(self, name) and not self.dialog_column:
                raise UsageError(f"{flag(name)} needs --dialog-column, to tell the dialogs apart.")
        pair_named = self.prompt_column or self.response_column
        by_message = self.text_column or self.dialog_column
        if sum(map(bool, (pair_named, self.messages_column, by_message, self.prose))) > 1:
            raise UsageError(
                "Rows have one layout. Give either --prompt-column and --response-column, "
                "or --messages-column, or --text-column and --dialog-column, or --prose."
            )

    @property
    def needs_answers(self) -> bool:
        return True

    @property
    def takes_text_out(self) -> bool:
        """Whether the input's raw text may hold what the user doesn't want to be stored."""
        return bool(self.where or self.clean or self.redact or SKIP in self.role_names.values())

    @property
    def max_row_bytes(self) -> int:
        return int(self.max_row_mib * 2**20)

    @property
    def role_names(self) -> dict[str, str]:
        pairs = (pair.rpartition("=") for pair in self.role or ())
        return {name.strip().casefold(): role.strip() for name, _, role in pairs}


def _all_of(conditions: Any) -> str | None:
    """Several filters as one. A line end closes any comment that a filter ends in."""
    parts = []
    for condition in _as_list(conditions) or ():
        if not isinstance(condition, str):
            raise UsageError(f'--where has {condition!r}. Give text, like "score >= 4".')
        if condition.strip() == NOT_STORED:
            raise UsageError(
                "A folder doesn't store its --where, which may name a person. Put your filter in "
                f"the place of {NOT_STORED}."
            )
        if condition.strip() and condition.strip() not in parts:
            parts.append(condition.strip())
    if len(parts) <= 1:
        return parts[0] if parts else None
    return " AND ".join(f"({part}\n)" if "--" in part else f"({part})" for part in parts)


def _kinds(name: str, given: Any, known: tuple[str, ...]) -> list[str] | None:
    """Words with commas between, in one order, so that one meaning has one spelling."""
    words = {
        word.strip().lower() for item in _as_list(given) or () for word in str(item).split(",")
    }
    for word in sorted(words - {*known, ""}):
        raise UsageError(f"{flag(name)} has {word!r}. Choose from {','.join(known)}.")
    return [kind for kind in known if kind in words] or None


@dataclass(frozen=True, kw_only=True)
class SelectionOptions(Options):
    """Which rows stay, judged over all sources together."""

    exclude: list[str] | None = curation(
        None, "Drop rows whose prompt holds a prompt of this input. Repeatable.", "INPUT"
    )
    dedupe: bool = curation(False, "Drop exact duplicates, keeping the first.")
    near_duplicates: bool = curation(False, "Drop rows that are nearly the same as an earlier one.")
    similarity: float = curation(
        0.8, "The share of text that near-duplicates have in common.", minimum=0.5
    )
    sample: int | None = curation(None, "Keep this many rows, drawn evenly.", minimum=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.similarity > 1:
            raise UsageError(
                f"--similarity is {self.similarity:g}. Give a share up to 1, like 0.8."
            )
        if "similarity" in self.non_defaults() and not self.near_duplicates:
            raise UsageError("--similarity changes nothing alone. Add --near-duplicates.")


@dataclass(frozen=True, kw_only=True)
class ContentOptions(SelectionOptions):
    """How conversations become stored rows."""

    model: str | None = option(
        None, "Model to prepare for, by Hub name or folder. Implies its tokenizer.", metavar="NAME"
    )
    tokenizer: str | None = option(
        None, "Tokenizer by Hub name or folder, or bytes for the embedded one.", metavar="NAME"
    )
    max_len: int | None = option(
        None, "Most tokens in a row. Default: 2048, or the model's limit if lower.", minimum=1
    )
    task: TaskChoice = option("auto", "auto asks the model's config.")
    max_target_len: int | None = option(
        None, "Seq2seq: most tokens in a target. Default: --max-len.", minimum=1
    )
    source_lang: str | None = option(None, "Seq2seq: language code of sources.", metavar="CODE")
    target_lang: str | None = option(None, "Seq2seq: language code of targets.", metavar="CODE")
    overflow: Overflow = option(
        "auto", "What happens to a row over --max-len. auto splits plain text, and trims the rest."
    )
    train_on: TrainOn = option("answers", "Which tokens get labels.")
    chat_template: str | None = option(
        None, "Jinja file, or its text, in place of the tokenizer's.", metavar="FILE"
    )
    template_arg: list[str] | None = option(
        None,
        "A variable for the chat template, as in enable_thinking=false. Repeatable.",
        metavar="NAME=VALUE",
    )
    prompt_format: str | None = option(
        None, "Text around {prompt}, in place of a chat template.", metavar="TEXT"
    )
    allow_special: bool = option(False, "Let special tokens spelled in the text become tokens.")
    max_unknown: float = option(
        0.05,
        "Refuse to build if a greater share of the tokens is <unk>.",
        minimum=0,
        metavar="SHARE",
    )
    val_size: float = curation(0.0, "Share of prompts held out for validation.", minimum=0)
    val_file: str | None = curation(
        None, "Your own validation set, read as the input is. Repeatable.", "INPUT"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.val_size >= 1:
            raise UsageError(f"--val-size is {self.val_size:g}. Give a share below 1, like 0.05.")
        if self.max_unknown > 1:
            raise UsageError(
                f"--max-unknown is {self.max_unknown:g}. Give a share up to 1, like 0.1."
            )
        if self.val_size and self.val_file:
            raise UsageError("Give either --val-file or --val-size, not both.")
        if self.prompt_format is not None and self.prompt_format.count("{prompt}") != 1:
            raise UsageError(
                f"--prompt-format is {self.prompt_format!r}. Write {{prompt}} in it exactly once."
            )
        if self.prompt_format and self.chat_template:
            raise UsageError("Give either --chat-template or --prompt-format, not both.")
        object.__setattr__(self, "template_arg", _template_pairs(self.template_arg))

    @property
    def template_args(self) -> dict[str, Any]:
        pairs = (pair.partition("=") for pair in self.template_arg or ())
        return {name: json.loads(value) for name, _, value in pairs}


def _template_pairs(given: Any) -> list[str] | None:
    """--template-arg as NAME=JSON, sorted by name, so that one meaning has one spelling."""
    values = dict(given) if isinstance(given, Mapping) else {}
    for pair in () if values else _as_list(given) or ():
        name, equals, value = str(pair).partition("=")
        if not equals:
            raise UsageError(f"--template-arg is {pair!r}. Write NAME=VALUE.")
        try:
            # As text, Python's False would count as true in a template.
            values[name.strip()] = json.loads(_PYTHON_CONSTANTS.get(value.strip(), value))
        except ValueError:
            values[name.strip()] = value
    for name in values:
        if name in OWN_TEMPLATE_VARIABLES or not str(name).isidentifier():
            raise UsageError(
                f"--template-arg can't set {name!r}. Name one of the template's switches."
            )
    try:
        return [f"{name}={json.dumps(values[name])}" for name in sorted(values)] or None
    except (TypeError, ValueError) as error:
        raise UsageError(f"template_arg must hold JSON values: {error}.") from None


def _as_list(given: Any) -> list[Any] | None:
    """A repeatable option's values. From Python, one may come alone."""
    return [given] if isinstance(given, str) else list(given or ()) or None


@dataclass(frozen=True, kw_only=True)
class BatchOptions(Options):
    """How stored rows become batches."""

    max_tokens: int | None = option(
        None, "Hard cap on rows × padded length. Default: one row of --max-len.", minimum=1
    )
    batch_size: int | None = option(
        None, "Most rows in a batch. Alone, it sets the cap to that many of --max-len.", minimum=1
    )
    rows_per_step: int | None = option(
        None, "Make each optimizer step this many random rows, whatever the budget.", minimum=1
    )
    pad_to_multiple_of: int = option(8, "Pad lengths up to a multiple of this.", minimum=1)
    pack: bool = option(False, "Pack whole examples into rows of at most --max-len.")
    world_size: int = option(1, "Number of training processes.", minimum=1)
    seed: int | None = option(
        None, "Seed of the shuffle. Default: 0, and under Trainer that of its arguments.", minimum=0
    )

    @property
    def shuffle_seed(self) -> int:
        return self.seed or 0


@dataclass(frozen=True, kw_only=True)
class RunOptions(Options):
    """How the work is done. None of these changes a stored row."""

    engine: EngineChoice = option("auto", "reference uses only tokenizers and real Jinja.")
    workers: int | None = option(None, "Worker processes. Default: one a core.", minimum=1)
    scheduler: str | None = option(None, "Run on this Dask scheduler.", metavar="ADDRESS")


@dataclass(frozen=True, kw_only=True)
class GateOptions(Options):
    """Limits for a user's own CI."""

    max_truncated: float | None = option(
        None, "Exit with 3 if a greater share of rows is truncated.", minimum=0
    )
    max_rejected: float | None = option(
        None, "Exit with 3 if a greater share of rows is rejected.", minimum=0
    )
    max_dropped: float | None = option(
        None, "Exit with 3 if a greater share of rows is dropped.", minimum=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        for name, share in self.non_defaults().items():
            if share > 1:
                raise UsageError(f"{flag(name)} is {share:g}. Give a share up to 1, like 0.01.")


@dataclass(frozen=True, kw_only=True)
class FitOptions(Options):
    """The GPU, and the recipe that will train on it. The defaults are Trainer's and PEFT's."""

    gpu: str | None = option(
        None, 'The card, like 4090, "RTX 3060 12GB" or 2x3090, or its memory.', metavar="CARD"
    )
    method: Method = option("full", "What is trained.")
    lora_rank: int = option(8, "LoRA's rank.", minimum=1)
    lora_targets: str | None = option(
        None, "Layers with commas between, or all-linear. Default: PEFT's, if any.", metavar="NAMES"
    )
    lora_dropout: float = option(0.0, "LoRA's dropout.", minimum=0)
    train_head: bool | None = option(
        None, "LoRA: the output layer is trained too. Default: if the answers' end needs it."
    )
    optimizer: Optimizer = option(
        "adamw", "As Trainer's optim, like paged_adamw_8bit. adamw is fused.", metavar="NAME"
    )
    precision: Precision = option(
        "fp32", "The dtype that the model loads in.", metavar="fp32|bf16|fp16"
    )
    autocast: Autocast = option(
        "none", "Mixed precision, as Trainer's bf16=.", metavar="none|bf16|fp16"
    )
    gradient_checkpointing: bool = option(False, "Recompute each layer in the backward pass.")
    attention: Attention = option("sdpa", "The attention implementation.")
    loss: LossChoice = option(
        "full", "fused is SFTTrainer's, which holds no full logits; liger is use_liger_kernel's."
    )
    sharding: Sharding = option(
        "auto", 'How several GPUs share the model. auto is ddp; split is device_map="auto".'
    )
    accumulation: int = option(1, "Batches in an optimizer step.", minimum=1)
    kbit_preparation: bool = option(True, "QLoRA: prepare_model_for_kbit_training is called.")
    double_quantization: bool = option(False, "QLoRA: the scales are quantized too.")

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "optimizer", OPTIMIZERS.get(self.optimizer, self.optimizer))
        for name in ("precision", "autocast"):
            given = getattr(self, name)
            object.__setattr__(self, name, DTYPE_NAMES.get(given, given))


def split_keywords(keywords: Mapping[str, Any], *classes: type[Options]) -> list[dict[str, Any]]:
    """For each class, the keywords that are its fields. Those that are None count as not given."""
    names = [[spec.name for spec in fields(kind)] for kind in classes]
    known = [name for group in names for name in group]
    for name in keywords:
        if name not in known:
            close = difflib.get_close_matches(name, known, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(known)}."
            raise UsageError(f"There is no option {name} here. {hint}")
    return [{k: keywords[k] for k in group if keywords.get(k) is not None} for group in names]


def laid_over(general: Mapping[str, Any], specific: Mapping[str, Any]) -> dict[str, Any]:
    """Both sets of options as one. A specific option wins, unless it is one that adds up."""
    both = {**general, **specific}
    for name in ADDING_UP:
        if name in general and name in specific:
            both[name] = [*each_value(name, general[name]), *each_value(name, specific[name])]
    return both


def each_value(name: str, given: Any) -> list[Any]:
    """The values of an option that adds up, as repeating its flag would give them."""
    if name == "template_arg":
        return _template_pairs(given) or []
    if isinstance(given, Mapping) and name == "role":
        return [f"{speaker}={role}" for speaker, role in given.items()]
    if name != "exclude":
        return _as_list(given) or []
    # A dataset, a frame or a list of records is one input.
    is_several = isinstance(given, list | tuple) and not (
        given and isinstance(given[0], dict | list)
    )
    return list(given) if is_several else [given]
