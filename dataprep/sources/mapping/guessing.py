"""Choose columns by what a sample of the records holds, and warn of what stays unread."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from dataprep.core.wording import quoted
from dataprep.errors import DataprepError
from dataprep.options import ReadOptions
from dataprep.sources.mapping import names as known
from dataprep.sources.mapping.by_row import is_history
from dataprep.sources.mapping.cells import is_blank
from dataprep.sources.mapping.columns import (
    ColumnLookup,
    Columns,
    UnknownColumns,
    find_columns,
    normalized,
    plain_text,
    with_optional,
)
from dataprep.sources.mapping.dialects import EXCHANGE_KEYS
from dataprep.sources.mapping.weights import truth
from dataprep.sources.order import backward_date_column

Sample = Sequence[Mapping[str, Any]]
_ITEM_KEYS = ("role", "from", "content", "parts", *(prompt for prompt, _ in EXCHANGE_KEYS))
_LIST_OF_MESSAGES = re.compile(rf"""\s*\[\s*\{{.*['"]({"|".join(_ITEM_KEYS)})['"]""", re.S)


def guess_columns(
    names: Sequence[str], sample: Sample, options: ReadOptions
) -> tuple[Columns, list[str]]:
    """Columns by name, or else by what the sample holds, with a warning where that is a guess."""
    check_optional_columns(names, options)
    try:
        columns = find_columns(names, options)
    except UnknownColumns as unknown:
        if options.dialog_column or options.messages_column or options.text_column:
            raise
        columns = _by_content(ColumnLookup(names, options), sample, options, unknown)
        if columns.prompt and not options.no_header:
            return columns, [
                f"took {quoted([columns.prompt])} as the prompt and {quoted([columns.answer])} as "
                "the answer. If that is wrong, use --prompt-column and --response-column, or "
                "--no-header."
            ]
    return columns, list(column_warnings(names, sample, columns, options))


def _by_content(
    header: ColumnLookup, sample: Sample, options: ReadOptions, unknown: UnknownColumns
) -> Columns:
    is_log = all(any(key in header for key in keys) for keys in (known.SPEAKERS, known.UTTERANCES))
    if is_log and not options.prompt_column:
        raise DataprepError(
            f"the columns {quoted(header.names)} look like one message a row. Name the column "
            "that tells dialogs apart with --dialog-column, or train on plain text with "
            "--text-column."
        ) from None
    texts = [name for name in header.names if _holds_text(name, sample)]
    prompt = header.named(options, "prompt_column")
    answer = header.named(options, "response_column")
    if prompt is None and answer is None:
        if len(lists := [name for name in header.names if _holds_messages(name, sample)]) == 1:
            dialogs = with_optional(Columns(messages=lists[0]), header, options)
            is_named = normalized(lists[0]) in (*known.WEAK_MESSAGES, known.CONTENTS)
            if is_named or set(texts) <= set(dialogs.names):
                return dialogs
        if (text := header.get("text")) in texts and (len(texts) == 1 or "meta" in header):
            return plain_text(str(text), header)
    if len(texts) != 2 or not {prompt, answer} <= {None, *texts}:
        raise unknown
    first, second = texts
    is_reversed = prompt == second or answer == first
    if prompt is None and answer is None:
        is_reversed = normalized(first) in known.ANSWERS or normalized(second) in known.PROMPTS
    if is_reversed:
        first, second = second, first
    header.get(normalized(first))  # refuses two columns of one name
    if answer is None and known.METADATA.fullmatch(normalized(_with_word_gaps(second))):
        raise UnknownColumns(
            f"no answer column among {quoted(filter(None, header.names))}. Name it with "
            "--response-column, or train on plain text with --text-column."
        ) from None
    return Columns(prompt=first, answer=second)


def _with_word_gaps(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)


def check_optional_columns(names: Sequence[str], options: ReadOptions) -> None:
    """A single record may lack a named column, but not the whole input."""
    for option in ("input_column", "system_column", "tools_column", "reasoning_column"):
        if getattr(options, option) != "none":
            ColumnLookup(names, options).named(options, option)


def column_warnings(
    names: Sequence[str], sample: Sample, columns: Columns, options: ReadOptions
) -> Iterator[str]:
    """Warnings of columns that hold something, bear on training, and aren't read."""
    read = set(columns.names)

    def values(name: str | None) -> list[Any]:
        return [value for record in sample if not is_blank(value := record.get(name or ""))]

    if not all(map(is_history, values(columns.history))):
        read.discard(columns.history or "")
    if None in map(truth, values(columns.weight)):
        yield (
            f"{quoted([columns.weight])} is read only where it is 0 or false: other rows get full "
            f"weight. If it isn't about training, add --ignore-column {quoted([columns.weight])}."
        )
    is_kto_layout = columns.messages or normalized(columns.answer or "") == "completion"
    if is_kto_layout and {str(label) for label in values(columns.label)} == {"0", "1"}:
        yield (
            f"rows are trained whether {quoted([columns.label])} is 0 or 1. If 0 marks a bad "
            "answer, write it as false."
        )
    if columns.chosen and columns.chosen not in columns.required.names and values(columns.chosen):
        yield (
            f"this is preference data, and {quoted([columns.chosen])} is not read. To train on it, "
            f"add --response-column {quoted([columns.chosen])}."
        )
    others = [name for name in ColumnLookup(names, options).names if name not in read]
    unordered = None if columns.order else columns.dialog
    if unordered and (dates := backward_date_column(others, sample, unordered)):
        yield (
            f"the dates in {quoted([dates])} run backwards, so answers may come before their "
            f"questions. Add --order-column {quoted([dates])}."
        )
    if columns.text and not columns.dialog:
        return

    def unread(likely: list[str]) -> list[str]:
        return [name for name in others if normalized(name) in likely and values(name)]

    if columns.prompt and not options.input_column and (parts := unread(known.PROMPT_PARTS)):
        yield (
            f"{quoted(parts)} is not read. If it belongs to the prompt, name it with "
            "--input-column; if not, say --input-column none."
        )
    hints = known.TRAINING_HINTS + ([] if options.reasoning_column else known.REASONING)
    for name in (quoted([name]) for name in unread(hints)):
        yield f"{name} is not read. If that is right, add --ignore-column {name}."


def _holds_text(name: str, sample: Sample) -> bool:
    if known.IDENTIFIER.fullmatch(normalized(_with_word_gaps(name))):
        return False
    values = [value for record in sample if (value := record.get(name)) not in (None, "")]
    worded = sum(isinstance(value, str) and any(map(str.isalpha, value)) for value in values)
    return worded * 2 > len(values)


def _holds_messages(name: str, sample: Sample) -> bool:
    return any(_LIST_OF_MESSAGES.match(str(record.get(name))[:200]) for record in sample[:5])
