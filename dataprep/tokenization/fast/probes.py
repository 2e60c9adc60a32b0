"""Probes: made-up values for a skeleton's slots. Three sets of probes differ in all that they can.
A template that only fills in all three sets is taken to do no more with a real row's values.
"""

from collections.abc import Callable
from os.path import commonprefix
from typing import Any

from dataprep.support.aliases import Json
from dataprep.tokenization.fast import skeletons
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.templates import Template, UnusableRow, spelled_arguments
from dataprep.tokenization.turn_edges import exchange
from dataprep.tokenization.vocabulary import any_of

_CITY = {"city": {"type": "string", "description": "Where"}}
_NOTHING = {"type": "object", "properties": {}}
# Two lists that begin and end as differently as lists of tools can.
PROBE_TOOLS: tuple[list[Json], list[Json]] = (
    [
        {
            "type": "function",
            "function": {
                "name": "tool0x",
                "description": "Finds it",
                "parameters": {"type": "object", "properties": _CITY, "required": ["city"]},
            },
        }
    ],
    [
        {
            "function": {"parameters": _NOTHING, "name": name, "description": f'{name} "é".'},
            "type": "function",
        }
        for name in ("Another", "Yet_one_more")
    ],
)

# All that a template's filters might change: case, quotes, escapes and line ends.
_ODDITIES = "Mixed \"Case\" & <b>'q'</b> \\ {x}\n\n  é 한 Я\t"
_FILLING = " and on"
_LEAST_CHARS, _MOST_CHARS = 5000, 200_000


class ToolText:
    """The part of a rendering that depends on the row's tools. A template may print tools in any
    way, so that part is cut out of a rendering of one question with those tools."""

    def __init__(self, template: Template, template_args: Json | None) -> None:
        self._template = template
        self._question = exchange("Question")._replace(template_args=template_args)
        first, second = map(self._render, PROBE_TOOLS)
        self._before = commonprefix([first, second])
        rests = [text[len(self._before) :][::-1] for text in (first, second)]
        self._after = commonprefix(rests)[::-1]
        self._is_known = bool(first and second)

    def _render(self, tools: list[Json]) -> str:
        try:
            return self._template.render(self._question._replace(tools=tools))
        except UnusableRow:
            return ""

    def of(self, tools: list[Json]) -> str | None:
        """None where these tools change more of the rendering than the probes do."""
        text = self._render(tools) if self._is_known else ""
        start, end = len(self._before), len(text) - len(self._after)
        is_between = text.startswith(self._before) and text.endswith(self._after, start)
        return text[start:end] if text and is_between else None


def harsh_text(reference: ReferenceEncoder) -> str:
    """A text with the template's own strings, and longer than any number in the template."""
    code = reference.template.code
    known = any_of([*reference.literals, *reference.guard.spellings], any_case=True)
    words = sorted(word for word in code.constants() if len(word) < 40 and not known.search(word))
    size = max(number for number in (_LEAST_CHARS, *code.numbers) if number <= _MOST_CHARS)
    return _ODDITIES + " ".join(words) + _FILLING * int(size // len(_FILLING) + 1)


class Mild:
    """Short and plain values, each unlike the others. `printed` says how each reads in a text."""

    def __init__(self, tool_text: Callable[[], ToolText]) -> None:
        self._tool_text = tool_text
        self.printed: dict[int, str] = {}
        # The slots without which a rendering is of no use.
        self.needed: set[int] = set()

    def __call__(self, kind: int, slot: int, length: int) -> Any:
        value = self._value(kind, slot, length)
        if kind == skeletons.TOOLS:
            if (text := self._tool_text().of(value)) is None:
                raise UnusableRow("template-rewrites", "the tools change the whole rendering")
        elif kind == skeletons.ARGUMENTS:
            text = spelled_arguments(value)
            self.needed.add(slot)
        else:
            text = str(value)
        self.printed[slot] = text
        return value

    def _value(self, kind: int, slot: int, length: int) -> Any:
        return {
            skeletons.TEXT: f"slot{slot}x",
            skeletons.IDENTIFIER: f"q{slot}j".ljust(length or 8, "q"),
            skeletons.INTEGER: 73_100_000 + slot,
            skeletons.FLOAT: 74_100_000.25 + slot,
            skeletons.ARGUMENTS: {f"slot{slot}x": "v"},
            skeletons.TOOLS: PROBE_TOOLS[0],
        }[kind]


class Harsh(Mild):
    """Long and odd values."""

    def __init__(self, tool_text: Callable[[], ToolText], text: str) -> None:
        super().__init__(tool_text)
        self._text = text
        words = text[len(_ODDITIES) :].replace(_FILLING, "").split()
        self._name = "-".join(word for word in words if word.isascii() and word.isalnum())

    def _value(self, kind: int, slot: int, length: int) -> Any:
        return {
            skeletons.TEXT: f"{self._text} {slot}",
            skeletons.IDENTIFIER: f"{slot}-Z_".ljust(length, "y") + self._name * (not length),
            skeletons.INTEGER: -(10**12) - slot,
            skeletons.FLOAT: -1.5e-7 * (slot + 1),
            skeletons.ARGUMENTS: {"z": self._text, "a": [1.5, True, None, {"A": slot}]},
            skeletons.TOOLS: PROBE_TOOLS[1],
        }[kind]


class Tiny(Mild):
    """All texts are one and the same digit, and the first name is that of one of the `tools`."""

    def __init__(self, tool_text: Callable[[], ToolText], tools: list[Json] | None) -> None:
        super().__init__(tool_text)
        function = tools[0].get("function") if tools else None
        self._tool = function.get("name") if isinstance(function, dict) else None
        self._named_slot: int | None = None

    def _value(self, kind: int, slot: int, length: int) -> Any:
        if kind == skeletons.IDENTIFIER and not length and self._named_slot in (None, slot):
            self._named_slot = slot
            if isinstance(self._tool, str) and skeletons.IDENTIFIER_FORM.fullmatch(self._tool):
                return self._tool
        tiny = {skeletons.TEXT: "7", skeletons.INTEGER: 1, skeletons.FLOAT: 1.0}
        return tiny[kind] if kind in tiny else super()._value(kind, slot, length)
