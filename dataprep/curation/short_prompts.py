"""Drop the rows that ask a test set's short prompt, and nothing else.

A prompt such as "What is 2+2?" is too short to be looked for inside other text, as exclusion.py
does: it would be found in many rows by chance.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from dataprep.core import reasons
from dataprep.core.rows import TEXT, USER, Rows
from dataprep.curation.hashing import hash_folded

# With any spacing, a prompt of under 20 letters is far shorter than this.
_MOST_BYTES = 256
_FINAL_MARKS = ".?!:。？！ "


@dataclass(frozen=True)
class ExcludeShort:
    # Each prompt's place in the test set, by its hash.
    places: dict[int, str]
    name: str = "--exclude"

    @classmethod
    def of(cls, places: Mapping[str, str]) -> "ExcludeShort":
        return cls(dict(zip(_hashes(list(places)), places.values(), strict=True)))

    def __call__(self, rows: Rows) -> Rows:
        turns = rows.turns
        questions = turns.sum_by_row(np.isin(turns.roles.values, (USER, TEXT)))
        asking = np.flatnonzero(rows.needs_a_look & (questions == 1))
        asking = asking[turns.texts.byte_counts[turns.first_prompts[asking]] <= _MOST_BYTES]
        hashes = _hashes(turns.texts.take(turns.first_prompts[asking]).decoded)
        found = {}
        for row, key in zip(asking.tolist(), hashes, strict=True):
            if key in self.places:
                found[row] = reasons.naming(reasons.EXCLUDED, self.places[key])
        return rows.drop(np.array(list(found), np.int64), list(found.values()))


def _hashes(prompts: list[str]) -> list[int]:
    return list(hash_folded([prompt.rstrip(_FINAL_MARKS) for prompt in prompts]).tolist())
