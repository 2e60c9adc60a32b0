"""Near-duplicates by datasketch, as its manual shows it: minhash_rival.py PAIRS.csv

Shingles are three words. The signatures are made in bulk on all cores.
"""

import csv
import sys
from itertools import islice
from multiprocessing import Pool

from datasketch import LeanMinHash, MinHash, MinHashLSH

PERMUTATIONS = 128


def signatures(rows: list[list[str]]) -> list[LeanMinHash]:
    texts = (" ".join(row).lower().encode().split() for row in rows)
    shingles = ({b" ".join(w[i : i + 3]) for i in range(max(len(w) - 2, 1))} for w in texts)
    return list(map(LeanMinHash, MinHash.generator(shingles, num_perm=PERMUTATIONS)))


def main(path: str) -> None:
    csv.field_size_limit(2**31 - 1)
    index, kept = MinHashLSH(threshold=0.8, num_perm=PERMUTATIONS), 0
    with open(path, encoding="utf-8", newline="") as file, Pool() as pool:
        rows = csv.reader(file)
        for block in pool.imap(signatures, iter(lambda: list(islice(rows, 2000)), [])):
            for signature in block:
                if not index.query(signature):
                    index.insert(kept, signature, check_duplication=False)
                    kept += 1
    print(kept)


if __name__ == "__main__":
    main(*sys.argv[1:])
