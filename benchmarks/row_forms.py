"""The words of a pair, recut as each kind of row that the benchmarks build."""

import json
from collections.abc import Callable, Iterable
from itertools import starmap
from pathlib import Path
from typing import Any

from benchmarks import corpus
from benchmarks.corpus import Pair

Record = dict[str, Any]


def cut(text: str, count: int) -> list[str]:
    words = text.split(" ")
    parts = (words[len(words) * n // count : len(words) * (n + 1) // count] for n in range(count))
    return [" ".join(part).strip() or "…" for part in parts]


def said(role: str, content: str, **more: Any) -> Record:
    return {"role": role, "content": content, **more}


def tool(name: str, description: str) -> Record:
    properties = {"query": {"type": "string"}, "limit": {"type": "integer"}}
    parameters = {"type": "object", "properties": properties, "required": ["query"]}
    function = {"name": name, "description": description, "parameters": parameters}
    return {"type": "function", "function": function}


def dialog(number: int, pair: Pair) -> Record:
    """Up to three exchanges."""
    turns = min(3, *(text.count(" ") + 1 for text in pair))
    exchanges = zip(*(cut(text, turns) for text in pair), strict=True)
    return {"messages": [m for q, a in exchanges for m in (said("user", q), said("assistant", a))]}


def think(number: int, pair: Pair) -> Record:
    answer = "<think>\n{}\n</think>\n\n{}".format(*cut(pair[1], 2))
    return {"messages": [said("user", pair[0]), said("assistant", answer)]}


def reasoning(number: int, pair: Pair) -> Record:
    thought, answer = cut(pair[1], 2)
    return {
        "messages": [said("user", pair[0]), said("assistant", answer, reasoning_content=thought)]
    }


def call(number: int, pair: Pair, name: str = "search") -> Record:
    found, answer = cut(pair[1], 2)
    arguments = {"query": " ".join(pair[0].split()[:4]), "limit": 1 + number % 9}
    calls = [{"type": "function", "function": {"name": name, "arguments": arguments}}]
    result = said("tool", json.dumps({"found": found}, ensure_ascii=False))
    steps = said("assistant", "", tool_calls=calls), result, said("assistant", answer)
    return {"messages": [said("user", pair[0]), *steps]}


def tools(number: int, pair: Pair) -> Record:
    return call(number, pair) | {"tools": [tool("search", "Searches the knowledge base.")]}


def own_tools(number: int, pair: Pair) -> Record:
    """No two rows have the same tool."""
    name = f"search_{number}"
    return call(number, pair, name) | {"tools": [tool(name, f"Searches base {number}.")]}


FORMS: dict[str, Callable[[int, Pair], Record]] = {
    form.__name__: form for form in (dialog, think, reasoning, call, tools, own_tools)
}


def write(form: str, pairs: Iterable[Pair], stem: Path) -> Path:
    """`form` is "pair", or one of `FORMS`."""
    if form == "pair":
        return corpus.write_pairs(pairs, stem.with_suffix(".csv"))
    return corpus.write_records(starmap(FORMS[form], enumerate(pairs)), stem.with_suffix(".jsonl"))
