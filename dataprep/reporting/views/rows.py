"""Rows in a terminal, with their trained tokens highlighted."""

from itertools import groupby
from operator import itemgetter

from rich.console import Console
from rich.text import Text

from dataprep.core.aliases import Json
from dataprep.core.wording import printable
from dataprep.reporting.views.terminal import plain


def print_rows(console: Console, rows: list[Json]) -> None:
    has_colour = console.color_system is not None and not console.no_color
    for row in rows:
        place = f"{row['file']}, {row['where']}"
        changes = [plain(f"  {change}", "yellow") for change in row["changes"]]
        if not row["examples"]:
            cause = ": ".join(
                filter(None, (f": {row['outcome']}, {row['reason']}", row["preview"]))
            )
            console.print(plain(place, "bold") + plain(cause), *changes, sep="\n", soft_wrap=True)
        # A mix stores the same example several times in a row.
        for _, (example, *copies) in groupby(row["examples"], itemgetter("pieces")):
            cut = f", truncated from {row['length']:,}" if row["outcome"] == "truncated" else ""
            title = (
                f"{example['split']} row {example['row']}: {place}; {example['tokens']:,} tokens"
                f"{cut}, {example['trained_tokens']:,} trained"
            ) + f"; stored {len(copies) + 1} times" * bool(copies)
            text = Text()
            for piece in example["pieces"]:
                shown = printable(piece["text"], keep="\n\t")
                if piece["trained"]:
                    text.append(shown if has_colour else f"⟦{shown}⟧", "bold green")
                else:
                    text.append(shown)
            text.rstrip()
            console.print(plain(title, "bold cyan"), *changes, text, "", sep="\n", soft_wrap=True)
