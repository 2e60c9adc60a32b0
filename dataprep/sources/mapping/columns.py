"""Decide which columns hold the conversation."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import astuple, dataclass, replace
from typing import Any

from dataprep.core.wording import quoted
from dataprep.errors import DataprepError
from dataprep.options import ReadOptions, flag


def _words(text: str) -> list[str]:
    return text.split()


def _pairs(text: str) -> list[list[str]]:
    return [pair.split("/") for pair in _words(text)]


# Names that belong together, and so win over any other column.
_PAIRS = _pairs(
    "question/answer prompt/completion prompt/response instruction/output instruction/response "
    "q/a вопрос/ответ 질문/답변"
)
_PROMPTS = _words("instruction question questions prompt query вопрос вопросы запрос 질문 문의")
_ANSWERS = _words("output answer answers completion response reply ответ ответы 답변 대답 응답")
# These count only in pairs: alone, "source" is often an origin, and "user" a name.
_WEAK_PAIRS = _pairs(
    "source/target src/tgt source_text/target_text input/output input/target inputs/targets "
    "input_text/target_text input/response input/answer user/assistant human/assistant "
    "problem/solution"
)
# Columns that may belong to the prompt, so that leaving one unread gets a warning.
_PROMPT_PARTS = ["input", "context", "instruction", "passage", "history"]
_MESSAGES = ["messages", "conversations"]
_WEAK_MESSAGES = ["conversation", "dialog", "dialogue", "chat"]
_SPEAKERS = ["role", "speaker", "author", "sender", "from"]
_UTTERANCES = ["text", "content", "message", "body", "value"]
_IDENTIFIER = re.compile(r"(.*_)?(id|index|idx|no|№|date|time|url)|unnamed:?_\d+|")


class UnknownColumns(DataprepError):
    """The column names match no known layout. The caller adds the file's name to the message."""


@dataclass(frozen=True)
class Columns:
    """The columns that hold a conversation, each named as the input spells it."""

    prompt: str | None = None
    input: str | None = None
    answer: str | None = None
    messages: str | None = None
    text: str | None = None
    system: str | None = None
    history: str | None = None
    tools: str | None = None
    dialog: str | None = None
    role: str | None = None

    @property
    def names(self) -> list[str]:
        return [name for name in astuple(self) if name is not None]

    @property
    def required(self) -> "Columns":
        """The columns that every row must have."""
        return replace(self, input=None, system=None, history=None, tools=None)

    def describe(self) -> str:
        named = ((purpose, name) for purpose, name in vars(self).items() if name is not None)
        return ", ".join(f"{purpose} {quoted([name])}" for purpose, name in named)


def normalized(name: str) -> str:
    name = unicodedata.normalize("NFC", name).replace("\ufeff", "").replace("\u200b", "")
    return re.sub(r"[\s_-]+", "_", name.strip().strip(":*").strip().casefold())


class _ColumnLookup:
    """Looks columns up by name, whatever their case and spacing."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = list(names)
        self._keys = [normalized(name) for name in names]

    def __contains__(self, key: str) -> bool:
        return key in self._keys

    def get(self, *keys: str) -> str | None:
        for key in keys:
            found = [self.names[index] for index, known in enumerate(self._keys) if known == key]
            if len(found) > 1:
                raise DataprepError(
                    f"duplicate columns: more than one is named {quoted(found[:1])}. "
                    "Rename or delete all but one."
                )
            if found:
                return found[0]
        return None

    def named(self, options: ReadOptions, option: str) -> str | None:
        """The column that an option names, if it names one."""
        wanted = getattr(options, option)
        if wanted is None:
            return None
        if self.names.count(wanted) == 1:
            return str(wanted)
        found = self.get(normalized(wanted))
        if found is None:
            raise UnknownColumns(
                f"no column {quoted([wanted])} among {quoted(self.names)}. Check {flag(option)}."
            )
        return found

    def optional(self, options: ReadOptions, option: str, *keys: str) -> str | None:
        """The column that the option names, or else one of `keys`. The name "none" means none."""
        wanted = getattr(options, option)
        if wanted is None:
            return self.get(*keys)
        return None if wanted == "none" else self.get(normalized(wanted))

    def only(
        self, keys: Sequence[str], purpose: str, option: str, besides: str | None = None
    ) -> str:
        """The one column among `keys`. Raises if there is none, or more than one."""
        found = [name for key in keys if (name := self.get(key)) and name != besides]
        if len(found) > 1:
            raise DataprepError(
                f"the {purpose} column is ambiguous: {quoted(found)}. Name it with {flag(option)}."
            )
        if not found:
            raise UnknownColumns(
                f"no {purpose} column among {quoted(filter(None, self.names))}. "
                f"Name it with {flag(option)}."
            )
        return found[0]


def find_columns(names: Sequence[str], options: ReadOptions) -> Columns:
    """Columns by flag or by a known name."""
    header = _ColumnLookup(names)
    text = header.named(options, "text_column")
    if dialog := header.named(options, "dialog_column"):
        role = header.named(options, "role_column") or header.only(_SPEAKERS, "role", "role_column")
        text = text or header.only(_UTTERANCES, "text", "text_column")
        return Columns(dialog=dialog, role=role, text=text)
    if text is not None:
        return Columns(text=text)
    shared = Columns(
        system=header.optional(options, "system_column", "system", "system_prompt"),
        tools=header.optional(options, "tools_column", "tools", "functions"),
    )
    messages = header.named(options, "messages_column")
    pair_named = options.prompt_column or options.response_column
    if messages or (not pair_named and (messages := header.get(*_MESSAGES))):
        return replace(shared, messages=messages)
    try:
        prompt, answer = _find_pair(header, options)
    except UnknownColumns:
        if not pair_named and (messages := header.get(*_WEAK_MESSAGES)) and len(names) != 2:
            return replace(shared, messages=messages)
        raise
    is_alpaca = normalized(prompt) == "instruction"
    extra = header.optional(options, "input_column", *("input", "context") * is_alpaca)
    return replace(
        shared,
        prompt=prompt,
        answer=answer,
        system=None if shared.system in (prompt, answer) else shared.system,
        input=None if extra == answer else extra,
        history=header.get("history") if normalized(prompt) in ("instruction", "query") else None,
    )


def _find_pair(header: _ColumnLookup, options: ReadOptions) -> tuple[str, str]:
    prompt = header.named(options, "prompt_column")
    answer = header.named(options, "response_column")
    if prompt is None and answer is None:
        has_strong_names = all(any(key in header for key in keys) for keys in (_PROMPTS, _ANSWERS))
        for pairs in (_PAIRS, [] if has_strong_names else _WEAK_PAIRS):
            if found := [pair for pair in pairs if pair[0] in header and pair[1] in header]:
                prompts, answers = (sorted(set(side)) for side in zip(*found, strict=True))
                return (
                    header.only(prompts, "prompt", "prompt_column"),
                    header.only(answers, "answer", "response_column"),
                )
    if prompt is None:
        prompt = header.only([*_PROMPTS, "q"], "prompt", "prompt_column", answer)
    if answer is None:
        answer = header.only([*_ANSWERS, "target"], "answer", "response_column", prompt)
    if prompt == answer:
        raise DataprepError(
            f"{quoted([prompt])} can't be both prompt and answer. Name two columns."
        )
    return prompt, answer


def guess_columns(
    names: Sequence[str], sample: Sequence[Mapping[str, Any]], options: ReadOptions
) -> tuple[Columns, list[str]]:
    """Columns by name, or else by what the sample holds, with a warning where that is a guess."""
    check_optional_columns(names, options)
    try:
        columns = find_columns(names, options)
        return columns, unread_prompt_parts(names, sample, columns, options)
    except UnknownColumns:
        header, texts = _ColumnLookup(names), [name for name in names if _holds_text(name, sample)]
        if options.dialog_column or options.messages_column or options.text_column:
            raise
        is_log = all(any(key in header for key in keys) for keys in (_SPEAKERS, _UTTERANCES))
        if is_log and not options.prompt_column:
            raise DataprepError(
                f"the columns {quoted(names)} look like one message a row. Name the column "
                "that tells dialogs apart with --dialog-column, or train on plain text with "
                "--text-column."
            ) from None
        prompt = header.named(options, "prompt_column")
        answer = header.named(options, "response_column")
        if prompt is None and answer is None:
            lists = [name for name in names if _holds_messages(name, sample)]
            if len(lists) == 1 and set(texts) <= set(lists):
                return Columns(messages=lists[0]), []
            if header.get("text") in texts and (len(texts) == 1 or "meta" in header):
                return Columns(text=header.get("text")), []
        if len(texts) != 2 or not {prompt, answer} <= {None, *texts}:
            raise
    first, second = texts
    is_reversed = prompt == second or answer == first
    if prompt is None and answer is None:
        is_reversed = normalized(first) in _ANSWERS or normalized(second) in _PROMPTS
    if is_reversed:
        first, second = second, first
    header.get(normalized(first))  # refuses two columns of one name
    warning = (
        f"took {quoted([first])} as the prompt and {quoted([second])} as the answer. "
        "If that is wrong, use --prompt-column and --response-column, or --no-header."
    )
    return Columns(prompt=first, answer=second), [] if options.no_header else [warning]


def check_optional_columns(names: Sequence[str], options: ReadOptions) -> None:
    """A single record may lack a named column, but not the whole input."""
    for option in ("input_column", "system_column", "tools_column"):
        if getattr(options, option) != "none":
            _ColumnLookup(names).named(options, option)


def unread_prompt_parts(
    names: Sequence[str],
    sample: Sequence[Mapping[str, Any]],
    columns: Columns,
    options: ReadOptions,
) -> list[str]:
    """A warning, if a column such as "context" holds text and isn't read."""
    likely = [n for n in names if normalized(n) in _PROMPT_PARTS and n not in columns.names]
    unread = [name for name in likely if any(record.get(name) for record in sample)]
    if not unread or not columns.prompt or options.input_column:
        return []
    return [
        f"{quoted(unread)} is not read. If it belongs to the prompt, name it with --input-column; "
        "if not, say --input-column none."
    ]


def _holds_text(name: str, sample: Sequence[Mapping[str, Any]]) -> bool:
    if _IDENTIFIER.fullmatch(normalized(name)):
        return False
    values = [value for record in sample if (value := record.get(name)) not in (None, "")]
    worded = sum(isinstance(value, str) and any(map(str.isalpha, value)) for value in values)
    return worded * 2 > len(values)


def _holds_messages(name: str, sample: Sequence[Mapping[str, Any]]) -> bool:
    values = (str(record.get(name))[:200] for record in sample[:5])
    return any(re.match(r"\s*\[\s*\{.*['\"](role|from|content)['\"]", v, re.S) for v in values)
