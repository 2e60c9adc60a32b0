"""How many GPUs there are, and how much memory each has."""

import re

from dataprep.errors import UsageError

GIB = 2**30
# The total that torch reports for each card on Linux, in GiB, from users' published error messages
# and logs. It moves by up to 0.2 with the driver, and the lowest is taken. A card that none was
# found for stands with the lowest of its size.
_CARDS = {
    3.67: "1650 3050laptop",
    5.78: "1060 1660 1660ti 1660super 2060",
    7.5: "1070 1080 2070 2080 2080super 3050 3060ti 3070 3070ti 4060 4060ti 5060 5060ti",
    9.77: "3080",
    10.75: "1080ti 2080ti",
    11.5: "5070 4070super 4070ti",
    11.61: "3060",
    11.71: "3080ti 4070",
    14.56: "t4",
    15.45: "5060ti16gb 5070ti 5080",
    15.56: "4060ti16gb 4070tisuper 4080 4080super a4000",
    15.75: "v100",
    15.89: "p100",
    21.99: "a10",
    22.03: "l4",
    22.06: "a10g",
    23.55: "3090 3090ti",
    23.64: "4090",
    23.68: "a5000",
    31.36: "5090",
    31.73: "v10032gb",
    39.38: "a100",
    44.35: "a40 l40 l40s",
    47.43: "a6000 6000ada",
    79.15: "a10080gb",
    79.18: "h100",
    94.97: "pro6000",
    139.8: "h200",
    178.35: "b200",
}
_BY_NAME = {name: size for size, names in _CARDS.items() for name in names.split()}
_COUNT = re.compile(r"\s*([1-9]\d?)\s*[x×*]\s*(?=\S)", re.I)


def count(gpu: str) -> int | None:
    """The 2 of "2x3090"."""
    found = _COUNT.match(gpu)
    return int(found[1]) if found else None


def capacity(gpu: str) -> int:
    """One GPU's bytes, from a size or a name. GB means GiB, as on the box. A card that comes in
    several sizes is taken at its smallest, unless the size is given: "A100 80GB"."""
    card = _COUNT.sub("", gpu, count=1) if count(gpu) else gpu
    size = re.search(r"(?<![\w.])(\d+(?:\.\d+)?)\s*([gm])i?b?\s*$", card, re.I)
    name = re.sub(r"nvidia|geforce|tesla|[rg]tx|[\W_]", "", card[: size and size.start()].lower())
    if size:
        gibibytes = float(size[1]) / (1 if size[2] in "gG" else 1024)
        known = _BY_NAME.get(f"{name}{gibibytes:g}gb") or _BY_NAME.get(name, 0)
        # The card's own figure, unless the size is that of a variant that the table lacks.
        return int((known if 0.9 * gibibytes < known <= gibibytes else gibibytes) * GIB)
    if name in _BY_NAME:
        return int(_BY_NAME[name] * GIB)
    raise UsageError(f"--gpu {gpu!r} is no card that dataprep knows. Give its memory, like 24GiB.")
