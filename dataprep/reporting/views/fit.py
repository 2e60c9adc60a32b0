"""The answer of `dataprep fit`, as an object and for a terminal."""

import io
from copy import deepcopy

from rich.console import Console, RenderableType

from dataprep.core.aliases import Json
from dataprep.memory.cards import GIB
from dataprep.memory.remedies import as_flags
from dataprep.reporting.views import terminal
from dataprep.reporting.views.content import Table

_STYLES = {"fits": "bold green", "tight": "bold yellow", "does not fit": "bold red"}
_UNUSED = {"full": ("lora_", "kbit_", "double_"), "lora": ("kbit_", "double_"), "qlora": ()}


class Fit:
    """Whether training fits a GPU. Prints as text.

    Attributes:
        verdict: "fits", "tight" or "does not fit".
        allocated_bytes, reserved_bytes: The peaks, as `torch.cuda` would report them.
        max_tokens: The largest budget that fits, or 0 if none does.
    """

    def __init__(self, figures: Json) -> None:
        self._figures = figures
        self.verdict: str = figures["verdict"]
        self.allocated_bytes: int = figures["allocated_bytes"]
        self.reserved_bytes: int = figures["reserved_bytes"]
        self.max_tokens: int = figures["max_tokens"]

    def to_dict(self) -> Json:
        """What `--json` prints."""
        return deepcopy(self._figures)

    def __repr__(self) -> str:
        text = io.StringIO()
        self._print(
            terminal.make_console(file=text, width=80, force_jupyter=False, color_system=None)
        )
        return text.getvalue()

    def _print(self, console: Console) -> None:
        figures = self._figures
        parts = Table(
            ["At the peak", *figures["parts"]],
            "<>>>>>",
            [["GiB", *map(_gib, figures["parts"].values())]],
        )
        remedies = [
            [own["name"], _gib(own["saved_bytes"]), own["verdict"] or "", own["how"]]
            for own in figures["remedies"]
        ]
        pitfalls = [[own["name"], _gib(own["bytes"])] for own in figures["pitfalls"]]
        blocks: list[RenderableType] = [
            terminal.plain(figures["summary"], _STYLES[self.verdict]),
            terminal.table(parts, console.width),
            terminal.table(
                Table(["Remedy", "Saves GiB", "Then", "How"], "<><<", remedies), console.width
            ),
            terminal.table(
                Table(["A slip in your own loop", "Holds GiB"], "<>", pitfalls), console.width
            ),
            terminal.grid(_assumptions(figures)),
        ]
        for index, block in enumerate(blocks):
            if index:
                console.print()
            terminal.print_trimmed(console, block)


def _gib(size: int) -> str:
    return f"{round(size / GIB, 2) + 0:.2f}"


def _assumptions(figures: Json) -> list[tuple[str, str]]:
    unused = ("gpu", *_UNUSED[figures["recipe"]["method"]])
    recipe = {
        k: "(PEFT's)" if v is None else v
        for k, v in figures["recipe"].items()
        if not k.startswith(unused)
    }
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
