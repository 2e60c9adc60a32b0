"""Inputs whose time must grow no faster than they do. `benchmarks.cliffs` runs them.

Each goes through `convert` in this process, so that no start-up hides the growth.
"""

import csv
import random
import time
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import dataprep
from benchmarks import corpus
from benchmarks.corpus import Pair

# Writes an input of some size into a folder, and returns the keywords for `convert`.
Case = Callable[[Iterator[Pair], int, Path], dict[str, Any]]
MESSAGES_IN_A_TICKET = 4
EXPORT_FLAGS = ["--dialog-column", "ticket", "--order-column", "sent", "--role", "agent=assistant"]
_OPEN_TICKETS = 200
_MOST_WORDS = 16


def write_export(pairs: Iterator[Pair], messages: int, path: Path) -> Path:
    """One short message a row, in the order of their times, from tickets that are open at once."""
    generator, sent = random.Random(0), datetime(2026, 1, 1)
    unopened = iter(range(messages // MESSAGES_IN_A_TICKET))
    tickets = [_ticket(number, pairs) for number in islice(unopened, _OPEN_TICKETS)]
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["ticket", "author", "body", "sent"])
        while tickets:
            index = generator.randrange(len(tickets))
            sent += timedelta(seconds=generator.randint(1, 9))
            if message := next(tickets[index], None):
                writer.writerow([*message, sent])
            elif (number := next(unopened, None)) is not None:
                tickets[index] = _ticket(number, pairs)
            else:
                del tickets[index]
    return path


def _ticket(number: int, pairs: Iterator[Pair]) -> Iterator[tuple[str, str, str]]:
    for pair in islice(pairs, MESSAGES_IN_A_TICKET // 2):
        for author, text in zip(("customer", "agent"), pair, strict=True):
            yield f"T-{number:07}", author, " ".join(text.split()[:_MOST_WORDS])


def help_desk(pairs: Iterator[Pair], dialogs: int, folder: Path) -> dict[str, Any]:
    path = write_export(pairs, dialogs * MESSAGES_IN_A_TICKET, folder / "export.csv")
    options = {"dialog_column": "ticket", "order_column": "sent", "role": "agent=assistant"}
    return {"inputs": path, **options}


def long_signature(pairs: Iterator[Pair], size: int, folder: Path) -> dict[str, Any]:
    answer = f"It ships today.\n\nBest regards,\nCare\n{'A' * size}"
    path = corpus.write_pairs([("When?", answer)], folder / "mail.csv")
    return {"inputs": path, "clean": "signatures"}


def nested_lists(pairs: Iterator[Pair], depth: int, folder: Path) -> dict[str, Any]:
    answer = "<ul><li>item" * depth + "</li></ul>" * depth
    return {"inputs": corpus.write_pairs([("List?", answer)], folder / "page.csv"), "clean": "html"}


def one_template(pairs: Iterator[Pair], prompts: int, folder: Path) -> dict[str, Any]:
    """As many rows as test prompts, and half of the rows are in the test set."""
    words = " ".join(question for question, _ in islice(pairs, 400))

    def written(numbers: range, name: str) -> Path:
        rows = ((f"{words[:930]} Case {number}. {words[930:2000]}", "Yes") for number in numbers)
        return corpus.write_pairs(rows, folder / name)

    test_set = written(range(0, 2 * prompts, 2), "test.csv")
    return {"inputs": written(range(prompts), "rows.csv"), "exclude": test_set}


def or_terms(pairs: Iterator[Pair], terms: int, folder: Path) -> dict[str, Any]:
    rows = ([*pair, str(number)] for number, pair in enumerate(islice(pairs, 2000)))
    where = " OR ".join(f"customer = {number}" for number in range(terms))
    return {"inputs": corpus.write_pairs(rows, folder / "rows.csv", ["customer"]), "where": where}


# Each case, with its smaller size and what that counts.
CASES: dict[str, tuple[Case, int, str]] = {
    "help_desk": (help_desk, 2000, "dialogs"),
    "long_signature": (long_signature, 8000, "bytes"),
    "one_template": (one_template, 400, "prompts"),
    "nested_lists": (nested_lists, 2000, "lists"),
    "or_terms": (or_terms, 100, "terms"),
}


def print_growth(name: str, pairs: list[Pair], folder: Path) -> None:
    write, size, unit = CASES[name]

    def seconds(size: int) -> float:
        keywords = write(cycle(pairs), size, folder)
        inputs, out = keywords.pop("inputs"), folder / f"{size}.jsonl"
        started = time.process_time()
        dataprep.convert(inputs, out=out, **keywords)
        return time.process_time() - started

    seconds(size // 10)  # this run pays for the imports
    small, large = seconds(size), seconds(10 * size)
    print(
        f"{name}: {small:.2f} processor seconds for {size:,} {unit}, "
        f"and {large:.2f} for {10 * size:,}: {large / small:.1f}×",
        flush=True,
    )
