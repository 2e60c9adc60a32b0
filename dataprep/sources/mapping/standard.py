"""Read dialogs that are already in the form of OpenAI and transformers, in one short loop.

It is several times as fast as `RecordReader`, which defines what a record means. Any record with
something unusual in it is left to that.
"""

from collections.abc import Callable, Iterable, Mapping
from typing import Any

import numpy as np
import orjson
import pyarrow as pa

from dataprep.core.conversation import BareCalls, SpelledArguments
from dataprep.core.reasons import BadRow
from dataprep.core.rows import ASSISTANT, ROLE_NAMES, SYSTEM, TOOL, USER, Extras, Messages
from dataprep.sources.mapping.by_column import BulkRows, as_texts
from dataprep.sources.mapping.cells import exact_copy
from dataprep.sources.mapping.columns import Columns
from dataprep.sources.mapping.messages import MessageReader
from dataprep.sources.mapping.tools import ToolLists, check_written_result
from dataprep.support.aliases import Json

_CALL_KEYS = {"id", "type", "index", "function"}
_KEYS_BY_ROLE = {
    ASSISTANT: ("tool_calls", "reasoning_content", "weight"),
    TOOL: ("name", "tool_call_id"),
}
_NO_FIELDS: Json = {}


class _Unusual(Exception):
    pass


def is_rich(record: Any, columns: Columns) -> bool:
    """Whether a record has more than reading by column takes."""
    if type(record) is not dict or type(items := record.get(columns.messages)) is not list:
        return False
    return bool(record.get(columns.tools)) or any(type(m) is dict and len(m) > 2 for m in items)


def reads_no_other_columns(columns: Columns) -> bool:
    read = {columns.messages, columns.tools, columns.system}
    return bool(columns.messages) and set(columns.names) <= read


class StandardReader:
    """`system` is the system message for rows that have none."""

    def __init__(self, reader: MessageReader, tool_lists: ToolLists, system: str) -> None:
        self._text, self._tool_lists, self._system = reader.text, tool_lists, system
        known = ROLE_NAMES[: TOOL + 1]
        self._codes = {
            name: known.index(role) for name, role in reader.roles.items() if role in known
        }

    def read(
        self,
        count: int,
        records: Iterable[tuple[int, Any]],
        columns_of: Callable[[Mapping[str, Any]], Columns | None],
    ) -> BulkRows:
        """`records` are some of a chunk's `count`, each with its index."""
        rows, sizes, roles, texts, extras = [], [], list[int](), list[str](), {}
        for row, record in records:
            if type(record) is not dict or not (columns := columns_of(record)):
                continue
            try:
                own_roles, own_texts, fields = self._dialog(record, columns)
                tools = columns.tools and self._tool_lists.read(record.get(columns.tools))
            except (_Unusual, BadRow, LookupError, TypeError, AttributeError, ValueError):
                continue
            rows.append(row)
            sizes.append(len(fields))
            roles += own_roles
            texts += own_texts
            if tools or any(fields):
                extras[row] = Extras(fields, tools or None, None)
        try:
            contents, _ = as_texts(pa.array(texts, pa.large_string()))
        except UnicodeError:
            return BulkRows.none_of(count)
        taken = np.zeros(count, bool)
        taken[rows] = True
        row_of = np.repeat(np.array(rows, np.int64), sizes)
        return BulkRows(taken, [Messages(row_of, np.array(roles, np.int8), contents)], extras)

    def _dialog(self, record: Json, columns: Columns) -> tuple[list[int], list[str], list[Json]]:
        items = record[columns.messages or ""]
        roles, texts, fields = [], [], []
        for item in items:
            role, text = self._codes[item["role"]], item.get("content")
            others = _NO_FIELDS if len(item) == 2 and text else self._fields(item, role)
            if text is None and "tool_calls" in others:
                text, others["tool_calls"] = "", BareCalls(others["tool_calls"])
            elif type(text) is not str or (
                (not text or text.isspace()) and role != TOOL and "tool_calls" not in others
            ):
                raise _Unusual
            if role == TOOL:
                check_written_result(text)
            roles.append(role)
            texts.append(text)
            fields.append(others)
        if type(items) is not list or USER not in roles or ASSISTANT not in roles:
            raise _Unusual
        system = record.get(columns.system) if columns.system else None
        if system is not None and type(system) is not str:
            raise _Unusual
        system = self._text(system) if system else ""
        if system.startswith(("[", "{")):  # a table's cell may spell a list
            raise _Unusual
        if (system := system or self._system) and roles[0] != SYSTEM:
            return [SYSTEM, *roles], [system, *texts], [_NO_FIELDS, *fields]
        return roles, texts, fields

    def _fields(self, item: Json, role: int) -> Json:
        """A message's other keys, in the order that `MessageReader` gives them."""
        fields: Json = {}
        keys = _KEYS_BY_ROLE.get(role, ())
        for key, value in item.items():
            if value is not None and key != "role" and key != "content" and key not in keys:
                raise _Unusual
        for key in keys:
            if (value := item.get(key)) is None:
                continue
            if key == "tool_calls":
                if type(value) is not list:
                    raise _Unusual
                value = list(map(_call, value))
            elif key == "weight":
                if type(value) is not int or value not in (0, 1):
                    raise _Unusual
                fields |= {} if value else {key: 0}
                continue
            elif type(value) is not str or value.isspace():
                raise _Unusual
            else:
                value = self._text(value)
            if value:
                fields[key] = value
        return fields


def _call(call: Json) -> Json:
    function = call["function"]
    name, given, id_ = function["name"], function["arguments"], call.get("id") or ""
    has_known_keys = len(function) == 2 and call.keys() <= _CALL_KEYS
    if not (has_known_keys and name.isascii() and id_.isascii()):
        raise _Unusual
    is_spelled = type(given) is str and given.startswith('{"')
    arguments = exact_copy(orjson.loads(given) if is_spelled else given)
    if type(arguments) is not dict or type(name) is not str or type(id_) is not str:
        raise _Unusual
    if is_spelled:
        arguments = SpelledArguments(arguments)
        arguments.spelling = given
    written = {"type": "function", "function": {"name": name, "arguments": arguments}}
    return {"id": id_, **written} if id_ else written
