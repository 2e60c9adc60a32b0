"""What a template's code says about the values that it may treat in a way of their own."""

import json
import re
from collections.abc import Iterator
from functools import cached_property
from typing import TypeVar

from jinja2 import nodes

from dataprep.support.aliases import Json

_AT_EDGES = ("startswith", "endswith", "removeprefix", "removesuffix", "strip", "lstrip", "rstrip")
_LONGEST_WORD = 200
N = TypeVar("N", bound=nodes.Node)


class TemplateCode:
    """`trees` are all of a tokenizer's templates, and `arguments` those of --template-arg."""

    def __init__(
        self, default: nodes.Template, trees: list[nodes.Template], arguments: Json
    ) -> None:
        self._default, self._trees, self._arguments = default, trees, arguments

    def _all(self, kind: type[N] | tuple[type[N], ...]) -> Iterator[N]:
        return (node for tree in self._trees for node in tree.find_all(kind))

    def constants(self) -> set[str]:
        """Every string literal."""
        return set().union(*map(_strings, self._trees))

    @cached_property
    def _words(self) -> set[str]:
        written = json.dumps(self._arguments, ensure_ascii=False)
        given = map(json.loads, re.findall(r'"(?:[^"\\]|\\.)*"', written))
        looked_up = (node.attr for node in self._all(nodes.Getattr))
        return set(map(str.lower, (*self.constants(), *looked_up, *given)))

    def knows(self, text: str) -> bool:
        """Whether the template may compare a value with `text`, or look a value up in `text`."""
        return len(text) <= _LONGEST_WORD and text.lower() in self._words

    @cached_property
    def numbers(self) -> set[float]:
        """The numbers that the template compares with, or cuts a text at."""
        holders: Iterator[nodes.Expr] = self._all(
            (nodes.Compare, nodes.Slice, nodes.Filter, nodes.Test)
        )
        values = (const.value for holder in holders for const in holder.find_all(nodes.Const))
        assigned = (
            node.node.value
            for node in self._all(nodes.Assign)
            if isinstance(node.node, nodes.Const)
        )
        every = (*values, *assigned, *self._arguments.values())
        return {value for value in every if isinstance(value, int | float)}

    def edge_strings(self) -> set[str]:
        """The strings that it looks for at the start or the end of other strings."""
        found: set[str] = set()
        for call in self._all(nodes.Call):
            if getattr(call.node, "attr", "") in _AT_EDGES:
                found = found.union(*map(_strings, call.args))
        for compare in self._all(nodes.Compare):
            # As in text[:5] == "Error", or in text[0] in "{[".
            if isinstance(compare.expr, nodes.Getitem) and not _strings(compare.expr.arg):
                for operand in compare.ops:
                    is_any_of = operand.op in ("in", "notin") and isinstance(
                        operand.expr, nodes.Const
                    )
                    strings = _strings(operand.expr)
                    found |= set("".join(strings)) if is_any_of else strings
        return found

    def searched_strings(self) -> set[str]:
        """The strings that the default template looks for inside other strings."""
        found: set[str] = set()
        for compare in self._default.find_all(nodes.Compare):
            if isinstance(compare.expr, nodes.Const) and compare.ops[0].op in ("in", "notin"):
                found |= _strings(compare.expr)
        for call in self._default.find_all(nodes.Call):
            if getattr(call.node, "attr", "") in ("startswith", "endswith"):
                found = found.union(*map(_strings, call.args))
        return found


def _strings(node: nodes.Node) -> set[str]:
    constants = [node] if isinstance(node, nodes.Const) else node.find_all(nodes.Const)
    return {const.value for const in constants if isinstance(const.value, str) and const.value}
