"""The answer of `dataprep fit` for a terminal."""

from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.text import Text

from dataprep.memory.cards import GIB
from dataprep.memory.remedies import TOGETHER, as_flags
from dataprep.reporting.views import terminal
from dataprep.reporting.views.content import Table
from dataprep.support.aliases import Json

_STYLES = {"fits": "bold green", "tight": "bold yellow", "does not fit": "bold red"}
# For each method, how the names of the options that it ignores begin.
_UNUSED = {
    "full": ("lora_", "train_", "kbit_", "double_"),
    "lora": ("kbit_", "double_"),
    "qlora": (),
}
# A mark and a colour for each part. The marks tell them apart where there is no colour.
_MARKS = (("█", "blue"), ("▓", "cyan"), ("▒", "magenta"), ("░", "yellow"), ("#", "red"))
_BEST_REMEDIES = 3
_CHANGES = "*"
NO_SCRIPT = "No remedies are enough on this card, so no script was written."
_LEAST_SHOWN = GIB / 20


def print_fit(console: Console, figures: Json, details: bool = False) -> None:
    print_verdict(console, figures["summary"], figures["verdict"])
    print_reasons(console, figures, details)


def print_verdict(console: Console, summary: str, verdict: str) -> None:
    terminal.print_trimmed(console, terminal.plain(summary, _STYLES[verdict]))


def print_reasons(console: Console, figures: Json, details: bool) -> None:
    """All that follows the verdict."""
    for block in _blocks(figures, console.width, details):
        console.print()
        terminal.print_trimmed(console, block)
    if script := figures.get("script"):
        applied = f", with {script['remedies']}" if script["remedies"] else ""
        needed = f"Its worst batch needs {script['allocated_bytes'] / GIB:.1f} GiB, and fits."
        _print_commands(console, f"Wrote {script['path']}{applied}. {needed}", script["commands"])
        return
    together = next((r for r in figures["remedies"] if r["name"] == TOGETHER), None)
    if together:
        opening = "These remedies fit together, and leave the training as it is:"
        if not together["keeps_training"]:
            opening = "Nothing fits that leaves the training as it is. This changes it least:"
        _print_commands(console, opening, [figures["command"] or together["how"]])
    if figures["build_command"]:
        _print_commands(console, "To keep the recipe, cut the rows:", [figures["build_command"]])
    if not details:
        console.print("\n--details gives every remedy, and all that was assumed.")


def _print_commands(console: Console, opening: str, commands: list[str]) -> None:
    console.print()
    terminal.print_trimmed(console, terminal.plain(opening))
    for command in commands:  # each on one line, so that it can be copied
        console.print(terminal.plain(command), soft_wrap=True)


def _blocks(figures: Json, width: int, details: bool) -> Iterator[RenderableType]:
    yield _bar(figures, width)
    if split := figures["split"]:
        sizes = " and ".join(f"{size / GIB:.1f}" for size in split["allocated_bytes"])
        yield terminal.plain(f'Split by device_map="auto": {split["verdict"]}, with {sizes} GiB.')
    rows = [
        [_name(remedy), _gib(remedy["saved_bytes"]), remedy["verdict"] or "", remedy["how"]]
        for remedy in (figures["remedies"] if details else _best(figures))
    ]
    if rows:
        yield terminal.table(Table(["Remedy", "Saves GiB", "Then", "How"], "<><<", rows), width)
    if details:
        yield terminal.plain(f"{_CHANGES} changes what the model learns.")
        pitfalls = [[pitfall["name"], _gib(pitfall["bytes"])] for pitfall in figures["pitfalls"]]
        yield terminal.table(Table(["A slip in your own loop", "Holds GiB"], "<>", pitfalls), width)
        yield terminal.grid(_assumptions(figures))


def _name(remedy: Json) -> str:
    return str(remedy["name"] if remedy["keeps_training"] else f"{remedy['name']} {_CHANGES}")


def _best(figures: Json) -> list[Json]:
    """Of those that keep the training, the ones that fit come first. The allocator's has no
    verdict, since its saving is a bound."""
    alone = [r for r in figures["remedies"] if r["verdict"] and r["name"] != TOGETHER]
    alone = [remedy for remedy in alone if remedy["keeps_training"]]
    saving = [
        remedy for remedy in alone if remedy["saved_bytes"] > figures["allocated_bytes"] / 100
    ]
    return sorted(saving, key=lambda remedy: remedy["verdict"] != "fits")[:_BEST_REMEDIES]


def _bar(figures: Json, width: int) -> Text:
    """The parts of the peak, on the scale of the usable memory or of the peak if that is more."""
    parts = figures["parts"]
    scale = width / max(sum(parts.values()), figures["usable_bytes"])
    bar, legend, total = Text(), Text(), 0
    for (name, size), (mark, colour) in zip(parts.items(), _MARKS, strict=True):
        total += size
        bar.append(mark * (round(total * scale) - len(bar)), colour)
        if size > _LEAST_SHOWN:
            legend.append(mark, colour).append(f" {name} {size / GIB:.1f} ")
    bar.append("·" * (width - len(bar)), "dim")
    return Text("\n").join([bar, legend.append("GiB" if legend else "")])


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
