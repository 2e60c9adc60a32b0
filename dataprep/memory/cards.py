"""The GPUs that `--gpu` names: how many, their memory, and their compute capability."""

import math
import re
from functools import cache
from typing import NamedTuple

from dataprep.errors import UsageError

GIB = 2**30
# Compute capabilities are written as in CUDA's "sm86", which is 8.6. Ampere's is the first with
# bf16 and with flash attention.
AMPERE = 80
# The first that Triton compiles for.
VOLTA = 70
# For each capability, the total that torch reports for its cards on Linux, in GiB, from users'
# published error messages and logs. It moves by up to 0.2 with the driver, and the lowest is taken.
# A card that none was found for stands with the lowest of its size. A name may have several sizes.
_TABLE = {
    60: {15.89: "p100"},
    61: {
        1.95: "1050",
        2.94: "1060",
        3.67: "1050ti",
        5.78: "1060",
        7.5: "1070 1070ti 1080",
        10.75: "1080ti",
        21.99: "p40",
    },
    70: {15.75: "v100", 31.73: "v100"},
    75: {
        3.67: "1650 1650ti 1650super",
        5.78: "1660 1660ti 1660super 2060",
        7.5: "2060super 2070 2070super 2080 2080super",
        10.75: "2080ti",
        11.5: "2060",
        14.56: "t4",
        21.99: "titan",
    },
    80: {39.38: "a100", 79.15: "a100"},
    86: {
        3.67: "2050 3050 3050laptop 3050ti a2000laptop",
        5.78: "3050 3050laptop 3060laptop a2000",
        7.5: "3050 3060 3060ti 3070 3070ti 3080laptop a4000laptop",
        9.77: "3080",
        11.5: "3080 a2000",
        11.61: "3060",
        11.71: "3080ti",
        15.45: "3080laptop 3080tilaptop a5000laptop",
        15.56: "a4000",
        21.99: "a10",
        22.06: "a10g",
        23.55: "3090 3090ti",
        23.68: "a5000",
        44.35: "a40",
        47.43: "a6000",
    },
    89: {
        5.78: "4050",
        7.5: "4060 4060ti 4070laptop",
        11.5: "4070super 4070ti 4080laptop",
        11.71: "4070",
        15.45: "4090laptop",
        15.56: "4060ti 4070tisuper 4080 4080super",
        22.03: "l4",
        23.64: "4090",
        44.35: "l40 l40s",
        47.43: "6000ada",
    },
    90: {79.18: "h100", 139.8: "h200"},
    100: {178.35: "b200"},
    120: {
        7.5: "5050 5060 5060ti 5070laptop",
        11.5: "5070 5070tilaptop",
        15.45: "5060ti 5070ti 5080",
        21.99: "5090laptop",
        31.36: "5090",
        94.97: "pro6000",
    },
}
# Few people have these old 24 GB cards, so a bare "24GiB" isn't taken for one of them.
_RARE = ("p40", "titan")
# A card's total is less than the size on its box, by up to this share.
_SHORTFALL = 0.1
# As in "2x3090", or Kaggle's "T4 x2".
_COUNT = re.compile(r"^\s*([1-9]\d?)\s*[x×*]\s*(?=\S)|\s[x×*]\s*([1-9]\d?)\s*$", re.I)
_SIZE = re.compile(r"(?<![\d.])(\d+(?:\.\d+)?)\s*([gm])i?b?(?![a-z])")
_CAPABILITY = re.compile(r"\bsm_?(\d{2,3})\b")
_FILLER = re.compile(r"nvidia|geforce|tesla|quadro|[rg]tx|gpu|sxm\d?|pcie|hbm\w*|[\W_]")


class _Entry(NamedTuple):
    name: str
    gibibytes: float
    capability: int


_ENTRIES = [
    _Entry(name, gibibytes, capability)
    for capability, sizes in _TABLE.items()
    for gibibytes, names in sizes.items()
    for name in names.split()
]


class Card(NamedTuple):
    """One GPU. Each note is a sentence on what `--gpu` left open, or is empty."""

    capacity: int
    capability: int
    size_note: str = ""
    age_note: str = ""


def count(gpu: str) -> int | None:
    """The 2 of "2x3090"."""
    found = _COUNT.search(gpu)
    return int(found[1] or found[2]) if found else None


@cache
def card(gpu: str) -> Card:
    """From a name, a size, or both, as in "RTX 3060 12GB". GB means GiB, as on the box. A
    capability may follow, as in "24GiB sm86". What is left open is taken at its worst."""
    text = _COUNT.sub("", gpu, count=1).lower()
    stated = _CAPABILITY.search(text)
    text = _CAPABILITY.sub("", text)
    size = None if _entries_named(text) else _SIZE.search(text)  # an A10G is no size
    if size is None:
        found = _smallest_of_its_name(gpu, _entries_named(text))
    else:
        gibibytes = float(size[1]) / (1 if size[2] == "g" else 1024)
        found = _of_size(gibibytes, _SIZE.sub(" ", text))
    if stated:
        return found._replace(capability=int(stated[1]), age_note="")
    return found


def _entries_named(text: str) -> list[_Entry]:
    """Smallest first. A laptop's card is listed apart only where it has less than its namesake."""
    name = re.sub("(laptop|mobile|maxq)+", "laptop", _FILLER.sub("", text))
    entries = [entry for entry in _ENTRIES if entry.name == name]
    if not entries:
        entries = [entry for entry in _ENTRIES if entry.name == name.removesuffix("laptop")]
    return sorted(entries, key=lambda entry: entry.gibibytes)


def _smallest_of_its_name(gpu: str, entries: list[_Entry]) -> Card:
    if not entries:
        raise UsageError(
            f"--gpu {gpu!r} is no card that dataprep knows. Give its memory and its compute "
            'capability, like "24GiB sm86".'
        )
    name, gibibytes, capability = entries[0]
    note = ""
    if len(entries) > 1:
        note = (
            f"The {name.upper()} comes in several sizes, and is taken at its smallest, "
            f'{math.ceil(gibibytes)} GB. For another, write --gpu "{name} '
            f'{math.ceil(entries[-1].gibibytes)}GB".'
        )
    return Card(int(gibibytes * GIB), capability, size_note=note)


def _of_size(gibibytes: float, name: str) -> Card:
    def has_the_size(entry: _Entry) -> bool:
        return (1 - _SHORTFALL) * gibibytes < entry.gibibytes <= gibibytes

    alike = [entry for entry in _ENTRIES if has_the_size(entry) and entry.name not in _RARE]
    lowest = min((entry.gibibytes for entry in alike), default=gibibytes)
    if named := _entries_named(name):
        total = next((entry.gibibytes for entry in named if has_the_size(entry)), lowest)
        return Card(int(total * GIB), named[0].capability)
    capability = min((entry.capability for entry in alike), default=min(_TABLE))
    note = ""
    if _FILLER.sub("", name):  # such as an M40 or a Quadro RTX 8000, which are large and old
        capability = min(capability, VOLTA)
        note = (
            "dataprep doesn't know this card, and takes it to be too old for bf16 and flash "
            f'attention. Give its compute capability, as in --gpu "{gibibytes:.3g}GiB sm86".'
        )
    elif capability < AMPERE:
        note = (
            f"A card of {gibibytes:.3g} GiB may be too old for bf16 and flash attention, and is "
            'taken to be. Name yours, as in --gpu "RTX 3060 12GB".'
        )
    return Card(int(gibibytes * GIB), capability, age_note=note)
