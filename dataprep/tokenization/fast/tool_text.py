"""The part of a rendering that depends on the row's tools. A template may print them in any way,
so that part is cut out of a rendering of one question with those tools."""

from os.path import commonprefix

from dataprep.core.aliases import Json
from dataprep.tokenization.templates import Template, UnusableRow
from dataprep.tokenization.turn_edges import exchange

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


class ToolText:
    """For one template, under one set of a row's template arguments."""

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
