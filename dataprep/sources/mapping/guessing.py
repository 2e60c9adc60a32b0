"""Choose columns by what a sample of the records holds."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import permutations
from typing import Any

from dataprep.errors import DataprepError
from dataprep.options.declarations import ReadOptions
from dataprep.sources.dialogs.dates import Kind, date_column, order_key
from dataprep.sources.mapping import names as known
from dataprep.sources.mapping.cells import is_blank, truth
from dataprep.sources.mapping.columns import (
    ColumnLookup,
    Columns,
    UnknownColumns,
    find_columns,
    normalized,
    plain_text,
    with_optional,
)
from dataprep.sources.mapping.dialects import EXCHANGE_KEYS, ROLE_NAMES
from dataprep.sources.mapping.unread import check_unread
from dataprep.support.wording import quoted

Sample = Sequence[Mapping[str, Any]]
_KNOWN_NAMES = {*known.PROMPTS, *known.ANSWERS, *known.SPEAKERS, *known.MESSAGES, *known.CONTEXTS}
# Two words, a mark that ends a sentence, or a few characters of a script that has no spaces.
_PHRASE = re.compile(r"\S\s+\S|\w[?!.。？！]$|[\u0e00-\u0eff\u3040-\u30ff\u4e00-\u9fff]{4}")
_LONGEST_NAME = 40
_MOST_NAME_WORDS = 4
_NAME_PARTICLE = re.compile(
    r"\b(van|von|der?|den|del|della|d[aiou]|dos|l[ae]|te[nr]|bin|ibn|[ae]l|y)[ -]"
    r"|\bd['’]|,? [JS]r\.$"
)
_PERSON_COLUMN = re.compile(r"(.*_)?(customer|client|user|reviewer|author|person|contact|name|by)")
_DIALOG_COLUMN = re.compile(r"ticket|dialog|conv|thread|chat|session|case|issue")
# Speakers whose role is only advised, in a command that the user sees before running it.
_LIKELY_ROLES = {
    **dict.fromkeys(("agent", "support", "operator", "admin", "staff"), "assistant"),
    **dict.fromkeys(("visitor", "guest", "caller", "end-user", "requester"), "user"),
}
_ITEM_KEYS = ("role", "from", "content", "parts", *(prompt for prompt, _ in EXCHANGE_KEYS))
_LIST_OF_MESSAGES = re.compile(rf"""\s*\[\s*\{{.*['"]({"|".join(_ITEM_KEYS)})['"]""", re.S)


def guess_columns(
    names: Sequence[str], sample: Sample, options: ReadOptions
) -> tuple[Columns, list[str]]:
    """Columns by name, or else by what the sample holds, with a warning where that is a guess."""
    if options.map:  # the columns are those of the records that it returns
        return Columns(), []
    check_optional_columns(names, options)
    try:
        columns = find_columns(names, options)
    except UnknownColumns as unknown:
        if options.dialog_column or options.messages_column or options.text_column:
            raise
        columns = _by_content(ColumnLookup(names, options), sample, options, unknown)
        if columns.prompt and not options.no_header:
            return _checked(names, sample, columns, options)[0], [
                f"took {quoted([columns.prompt])} as the prompt and {quoted([columns.answer])} as "
                "the answer. If that is wrong, use --prompt-column and --response-column, or "
                "--no-header."
            ]
    return _checked(names, sample, columns, options)


def _checked(
    names: Sequence[str], sample: Sample, columns: Columns, options: ReadOptions
) -> tuple[Columns, list[str]]:
    columns = with_sample(names, sample, columns, options)
    return columns, check_unread(names, sample, columns, options)


def with_sample(
    names: Sequence[str], sample: Sample, columns: Columns, options: ReadOptions
) -> Columns:
    """The columns that the names gave, with what only the values show."""
    if columns.dialog and not columns.order:
        others = [name for name in ColumnLookup(names, options).names if name not in columns.names]
        return replace(columns, dates=date_column(others, sample, columns.dialog))
    if columns.kto_label:
        labels = [record.get(columns.kto_label) for record in sample]
        if any(truth(label) is None and not is_blank(label) for label in labels):
            return replace(columns, label=columns.kto_label, kto_label=None)
    return columns


def _by_content(
    header: ColumnLookup, sample: Sample, options: ReadOptions, unknown: UnknownColumns
) -> Columns:
    is_log = all(any(key in header for key in keys) for keys in (known.SPEAKERS, known.UTTERANCES))
    if is_log and not options.prompt_column:
        role = next(filter(None, map(header.get, known.SPEAKERS)))
        body = next(filter(None, map(header.get, known.UTTERANCES)))
        raise DataprepError(
            f"the columns {quoted(header.names)} look like one message a row. Name the column "
            "that tells dialogs apart with --dialog-column, or train on plain text with "
            "--text-column.",
            ways_out=[*_as_export(header, sample, options, role, body), ["--text-column", body]],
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
    if prompt == second or answer == first:
        first, second = second, first
    header.get(normalized(first))  # refuses two columns of one name
    if answer is None and known.METADATA.fullmatch(normalized(_with_word_gaps(second))):
        raise UnknownColumns(
            f"no answer column among {quoted(filter(None, header.names))}. Name it with "
            "--response-column, or train on plain text with --text-column."
        ) from None
    if options.no_header:
        is_sure = not _holds_speakers(first, sample)
    else:
        unnamed = [name for name in header.names if name not in (prompt, answer)]
        has_known_name = any(normalized(name) in _KNOWN_NAMES for name in unnamed)
        guessed = [name for name in texts if name in unnamed]
        is_sure = not has_known_name and all(_holds_free_text(name, sample) for name in guessed)
    if not is_sure:
        raise _no_guess(header, sample, options, unknown, first, second)
    return with_optional(Columns(prompt=first, answer=second), header, options)


def _no_guess(
    header: ColumnLookup,
    sample: Sample,
    options: ReadOptions,
    unknown: UnknownColumns,
    first: str,
    second: str,
) -> UnknownColumns:
    """The refusal of two columns of text that may or may not be a prompt and its answer."""
    others = [name for name in header.names if name not in (first, second)]
    if any(normalized(name) in _KNOWN_NAMES for name in others):
        return unknown
    if _holds_speakers(first, sample):
        return UnknownColumns(
            f"{quoted([first])} holds a few names, as a column of speakers does. If each row is "
            "one message, name its columns with --dialog-column, --role-column and --text-column. "
            "If each is a pair, name them with --prompt-column and --response-column. "
            "For plain text, give --text-column alone.",
            ways_out=[
                *_as_export(header, sample, options, first, second),
                ["--prompt-column", first, "--response-column", second],
                ["--text-column", second],
            ],
        )
    if normalized(first) in known.ANSWERS or normalized(second) in known.PROMPTS:
        first, second = second, first
    flags = ["--prompt-column", first, "--response-column", second]
    return UnknownColumns(
        f"{unknown} If {quoted([first])} is the prompt and {quoted([second])} the answer, name "
        "them with --prompt-column and --response-column.",
        ways_out=[flags],
    )


def _as_export(
    header: ColumnLookup, sample: Sample, options: ReadOptions, role: str, text: str
) -> list[list[str]]:
    """The flags that read one message a row. None fit unless some column tells dialogs apart."""
    dialog_columns = []
    for name in header.names:
        ids = _cells(name, sample)
        is_named = _DIALOG_COLUMN.search(normalized(name)) or normalized(name).endswith("id")
        if is_named and name not in (role, text) and len(set(ids)) < len(ids):
            dialog_columns.append(name)
    if not dialog_columns:
        return []
    dialog = min(dialog_columns, key=lambda name: not _DIALOG_COLUMN.search(normalized(name)))
    flags = ["--dialog-column", dialog, "--role-column", role, "--text-column", text]
    roles = ROLE_NAMES | options.role_names
    speakers = list(dict.fromkeys(cell.casefold() for cell in _cells(role, sample)))
    for speaker in speakers:
        if speaker not in roles and speaker in _LIKELY_ROLES:
            roles[speaker] = _LIKELY_ROLES[speaker]
            flags += ["--role", f"{speaker}={roles[speaker]}"]
    strangers = [speaker for speaker in speakers if speaker not in roles]
    if not strangers:
        return [flags]
    present = {roles.get(speaker) for speaker in speakers}
    missing = [side for side in ("user", "assistant") if side not in present]
    # Each stranger fills a side that nobody has. Only the user knows which of two is which.
    if len(strangers) != len(missing):
        return []
    ways_out = []
    for sides in permutations(missing):
        ways_out.append(list(flags))
        for speaker, side in zip(strangers, sides, strict=True):
            ways_out[-1] += ["--role", f"{speaker}={side}"]
    return ways_out


def _with_word_gaps(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)


def check_optional_columns(names: Sequence[str], options: ReadOptions) -> None:
    """A single record may lack a named column, but not the whole input."""
    for option in ("input_column", "system_column", "tools_column", "reasoning_column"):
        if getattr(options, option) != "none":
            ColumnLookup(names, options).named(options, option)


def _cells(name: str, sample: Sample) -> list[str]:
    return [str(record[name]).strip() for record in sample if not is_blank(record.get(name))]


def _holds_speakers(name: str, sample: Sample) -> bool:
    cells = _cells(name, sample)
    is_short = all(len(cell) <= _LONGEST_NAME and not cell.endswith(("?", "？")) for cell in cells)
    return bool(cells) and is_short and 2 * len(set(cells)) <= len(cells)


def _holds_free_text(name: str, sample: Sample) -> bool:
    """Whether a column holds what people write, and not ids, names, dates or a few categories."""
    cells = _cells(name, sample)
    is_of_people = bool(_PERSON_COLUMN.fullmatch(normalized(name)))
    phrases = {cell for cell in cells if _is_phrase(cell, is_of_people)}
    return 2 * len(phrases) > len(cells)


def _is_phrase(cell: str, is_of_people: bool) -> bool:
    if len(cell) <= _LONGEST_NAME:
        words = _NAME_PARTICLE.sub("", cell).split() or [cell]
        is_capitalized = len(words) <= _MOST_NAME_WORDS and all(word[0].isupper() for word in words)
        # Under a heading such as "customer", "bob smith" is a name too.
        is_short = is_of_people and len(words) == 2
        is_name = (is_capitalized or is_short) and words[-1][-1].isalpha()
        if is_name or order_key(cell).kind == Kind.DATE:
            return False
    return bool(_PHRASE.search(cell))


def _holds_text(name: str, sample: Sample) -> bool:
    if known.IDENTIFIER.fullmatch(normalized(_with_word_gaps(name))):
        return False
    values = [value for record in sample if (value := record.get(name)) not in (None, "")]
    worded = sum(isinstance(value, str) and any(map(str.isalpha, value)) for value in values)
    return worded * 2 > len(values)


def _holds_messages(name: str, sample: Sample) -> bool:
    return any(_LIST_OF_MESSAGES.match(str(record.get(name))[:200]) for record in sample[:5])
