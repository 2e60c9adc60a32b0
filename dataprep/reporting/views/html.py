"""The report as one page with no script and no request."""

import math
from html import escape
from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from dataprep.core.task import TASKS
from dataprep.reporting.views import content
from dataprep.support.aliases import Json
from dataprep.support.wording import printable

_TOP, _BOTTOM, _HEIGHT = 22, 150, 172
_LEFT = 9.0


def _short(number: int) -> str:
    for size, suffix in ((10**6, "M"), (10**3, "k")):
        if number >= size:
            return f"{number / size:.0f}{suffix}"
    return str(number)


def _label(x: float, y: float, text: str, anchor: str) -> str:
    return f'<text x="{x:.2f}%" y="{y:.1f}" text-anchor="{anchor}">{text}</text>'


def _svg(title: str, height: int, marks: list[str]) -> str:
    size = f'width="100%" height="{height}"'
    return f'<svg role="img" aria-label="{escape(title)}" {size}>{"".join(marks)}</svg>'


def histogram(name: str, bins: list[Json], span: tuple[int, int], limit: int | None) -> str:
    """Both scales are logarithmic, so that one row in five million still has a bar."""
    low, high = math.log2(span[0]), math.log2(span[1])
    decades = math.log10(max(bin_["rows"] for bin_ in bins)) + 0.5

    def x(tokens: float) -> float:
        return _LEFT + (98 - _LEFT) * (math.log2(max(tokens, span[0])) - low) / (high - low)

    def y(rows: int) -> float:
        return _BOTTOM - (_BOTTOM - _TOP) * (math.log10(rows) + 0.5) / decades

    marks = []
    for rows in (10**power for power in range(int(decades - 0.5) + 1)):
        at = f"{y(rows):.1f}"
        marks.append(f'<line class="grid" x1="{_LEFT}%" x2="98%" y1="{at}" y2="{at}"/>')
        marks.append(_label(_LEFT - 1, y(rows) + 4, _short(rows), "end"))
    for bin_ in (bin_ for bin_ in bins if bin_["rows"]):
        left, right, top = x(bin_["from"] - 1), x(bin_["to"]), y(bin_["rows"])
        kind = "over" if limit and bin_["from"] > limit else "bar"
        marks.append(
            f'<rect class="{kind}" x="{left:.2f}%" '
            f'width="{max(right - left - 0.15, 0.3):.2f}%" '
            f'y="{top:.1f}" height="{_BOTTOM - top:.1f}">'
            f"<title>{bin_['from']:,}–{bin_['to']:,} tokens: {bin_['rows']:,} rows</title></rect>"
        )
    for power in range(int(high), math.ceil(low) - 1, -math.ceil((high - low) / 8)):
        label = f"{2 ** (power - 10)}k" if power >= 10 else str(2**power)
        marks.append(_label(x(2**power), _HEIGHT - 6, label, "middle"))
    if limit:
        at = f"{x(limit):.2f}%"
        marks.append(f'<line class="limit" x1="{at}" x2="{at}" y1="14" y2="{_BOTTOM}"/>')
        anchor = "end" if x(limit) > 85 else "middle"
        marks.append(_label(x(limit), 10, f"limit {limit}", anchor))
    return _svg(f"Rows by {name} length in tokens", _HEIGHT, marks)


def bars(title: str, values: list[tuple[str, int]], chosen: int | None = None) -> str:
    most, marks = max(value for _, value in values), []
    for index, (label, value) in enumerate(values):
        top = 34 * index
        marks += [
            f'<text class="label" x="0" y="{top + 13}">{escape(label)}</text>',
            f'<text class="label" x="100%" y="{top + 13}" text-anchor="end">{value:,}</text>',
            f'<rect class="{"chosen" if index == chosen else "bar"}" x="0" y="{top + 18}" '
            f'width="{max(100 * value / most, 0.4):.2f}%" height="9" rx="2"/>',
        ]
    return _svg(title, 34 * len(values), marks)


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def render_page(figures: Json) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=_as_text)
    page = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    parts = figures["distributions"]
    shortest = min(part["min"] for part in parts.values())
    span = max(shortest // 2, 1), parts["total"]["histogram"][-1]["to"] + 1
    task = TASKS[figures["task"]]
    limits = {part: figures[option] for option, part in task.limited_parts.items()}
    histograms = [
        (name, Markup(histogram(name, parts[part]["histogram"], span, limits.get(part))))
        for part, name in task.part_names.items()
    ]
    growth = [
        (f"First {step['rows']:,} rows", step["worst_batch"]["tokens"])
        for step in figures["growth"]
    ]
    table = content.strategies(figures)
    worst = [strategy["worst_batch"]["tokens"] for strategy in figures["strategies"]]
    labelled = list(zip((row[0] for row in table.rows), worst, strict=True))
    return page.render(
        title=figures["inputs"][0]["name"],
        figures=figures,
        content=content,
        histograms=histograms,
        growth=Markup(bars("Worst batch by rows read", growth)),
        strategies=Markup(bars("Worst batch by way of batching", labelled, table.chosen)),
    )
