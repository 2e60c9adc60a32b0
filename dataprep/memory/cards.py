"""How much memory a GPU has."""

import re

from dataprep.errors import UsageError

GIB = 2**30
# What each card makes available, in GiB. Those with ECC on have less than their name says.
_CARDS = {
    4: "1650 3050laptop",
    6: "1060 1660 1660ti 1660super 2060",
    8: "1070 1080 2070 2080 3050 3060ti 3070 3070ti 4060 4060ti 5060",
    10: "3080",
    11: "1080ti 2080ti",
    12: "3060 3080ti 4070 4070ti 4070super 5070",
    14.7: "t4",
    16: "4070tisuper 4080 4080super 5070ti 5080 p100 v100 a4000",
    22: "l4 a10 a10g",
    24: "3090 3090ti 4090 a5000",
    32: "5090",
    39.5: "a100",
    44.4: "a40 l40 l40s",
    48: "a6000",
    79.2: "h100",
    139.8: "h200",
}


def capacity(gpu: str) -> int:
    """A GPU's bytes, from a size or a name. GB means GiB, as on the box. A card that comes in
    several sizes is taken at its smallest, unless the size is given: "A100 80GB"."""
    if size := re.search(r"(?<![\w.])(\d+(?:\.\d+)?)\s*([gm])i?b?\s*$", gpu, re.I):
        return int(float(size[1]) * (GIB if size[2] in "gG" else 2**20))
    name = re.sub(r"nvidia|geforce|tesla|[rg]tx|[\W_]", "", gpu.lower())
    for gibibytes, names in _CARDS.items():
        if name in names.split():
            return int(gibibytes * GIB)
    raise UsageError(f"--gpu {gpu!r} is no card that dataprep knows. Give its memory, like 24GiB.")
