"""The answer of `dataprep fit` for a terminal."""

from rich.console import Console

from dataprep.core.aliases import Json
from dataprep.memory.cards import GIB
from dataprep.memory.remedies import as_flags
from dataprep.reporting.views import terminal
from dataprep.reporting.views.content import Table

_STYLES = {"fits": "bold green", "tight": "bold yellow", "does not fit": "bold red"}
# For each method, how the names of the options that it ignores begin.
_UNUSED = {"full": ("lora_", "kbit_", "double_"), "lora": ("kbit_", "double_"), "qlora": ()}


def print_fit(console: Console, figures: Json) -> None:
    sizes = ["GiB", *map(_gib, figures["parts"].values())]
    remedies = [
        [remedy["name"], _gib(remedy["saved_bytes"]), remedy["verdict"] or "", remedy["how"]]
        for remedy in figures["remedies"]
    ]
    pitfalls = [[pitfall["name"], _gib(pitfall["bytes"])] for pitfall in figures["pitfalls"]]
    tables = (
        Table(["At the peak", *figures["parts"]], "<>>>>>", [sizes]),
        Table(["Remedy", "Saves GiB", "Then", "How"], "<><<", remedies),
        Table(["A slip in your own loop", "Holds GiB"], "<>", pitfalls),
    )
    terminal.print_trimmed(console, terminal.plain(figures["summary"], _STYLES[figures["verdict"]]))
    blocks = [terminal.table(table, console.width) for table in tables]
    for block in (*blocks, terminal.grid(_assumptions(figures))):
        console.print()
        terminal.print_trimmed(console, block)


def _gib(size: int) -> str:
    return f"{round(size / GIB, 2) + 0:.2f}"  # adding 0 turns -0.0 into 0.0


def _assumptions(figures: Json) -> list[tuple[str, str]]:
    unused = ("gpu", *_UNUSED[figures["recipe"]["method"]])
    used = {k: v for k, v in figures["recipe"].items() if not k.startswith(unused)}
    recipe = {name: "(PEFT's)" if value is None else value for name, value in used.items()}
    counts = f"{figures['unpacked_parameters']:,} parameters, "
    counts += f"{figures['trainable_parameters']:,} trained"
    if figures["parameters"] != figures["unpacked_parameters"]:
        counts += f"; torch counts {figures['parameters']:,} once they are packed"
    return [
        ("Model", f"{figures['model']}: {counts}"),
        ("Recipe", as_flags(recipe)),
        ("Assumed", "; ".join(figures["assumptions"])),
        ("Not modelled", ", ".join(figures["not_modelled"])),
    ]
