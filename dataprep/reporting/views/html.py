"""The report as one page with no script and no request."""

from importlib.resources import files
from typing import Any

import jinja2
from markupsafe import Markup

from dataprep.core.aliases import Json
from dataprep.core.wording import printable
from dataprep.reporting.views import charts, content


def _as_text(value: Any) -> Any:
    return printable(value) if type(value) is str else value


def render_page(figures: Json) -> str:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, finalize=_as_text)
    page = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    parts = figures["distributions"]
    shortest = min(part["min"] for part in parts.values())
    span = max(shortest // 2, 1), parts["total"]["histogram"][-1]["to"] + 1
    limits = {"total": figures["max_len"]}
    if figures["task"] == "seq2seq":
        limits = {"prompt": figures["max_len"], "answer": figures["max_target_len"]}
    histograms = [
        (name, Markup(charts.histogram(name, parts[part]["histogram"], span, limits.get(part))))
        for part, name in content.part_names(figures).items()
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
        growth=Markup(charts.bars("Worst batch by rows read", growth)),
        strategies=Markup(charts.bars("Worst batch by way of batching", labelled, table.chosen)),
    )
