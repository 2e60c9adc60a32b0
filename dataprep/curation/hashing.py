"""Hashes of texts and of whole rows. Ledgers store them, so they never change."""

import json

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from dataprep.core.arrays import Strings
from dataprep.core.rows import ASSISTANT, TEXT, Rows

Hashes = NDArray[np.uint64]


def hash_texts(texts: Strings) -> Hashes:
    return np.fromiter(map(xxh3_64_intdigest, texts.encoded()), np.uint64, len(texts))


def mixed(values: Hashes) -> Hashes:
    """The finalizer of SplitMix64, so that a sum of hashes depends on their order."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def lottery_tickets(hashes: Hashes, salt: int) -> Hashes:
    """A random number for each row, from its hash. Copies of a row get different ones."""
    order = np.argsort(hashes, kind="stable")
    ordered = hashes[order]
    copy_numbers = np.empty(len(hashes), np.uint64)
    copy_numbers[order] = np.arange(len(hashes)) - np.searchsorted(ordered, ordered)
    return mixed(mixed(hashes + np.uint64(salt)) + copy_numbers)


def hash_rows(rows: Rows) -> tuple[Hashes, Hashes]:
    """For each row, the hash of its conversation, and of all that comes before its last answer."""
    turns = rows.turns
    roles = np.where(turns.roles.values == TEXT, ASSISTANT, turns.roles.values)
    row_of = turns.row_of_message
    positions = np.arange(len(roles)) - turns.roles.offsets[row_of]
    by_message = mixed(hash_texts(turns.texts) + (positions * 4 + roles).astype(np.uint64))
    last_answer = np.zeros(len(rows), np.int64)
    np.maximum.at(last_answer, row_of[roles == ASSISTANT], positions[roles == ASSISTANT])
    whole = turns.sum_by_row(by_message, np.uint64)
    prompts = turns.sum_by_row(by_message * (positions < last_answer[row_of]), np.uint64)
    for row in rows.extras:
        messages, tools, template_args = rows.conversation(row)
        shared = [tools, template_args] if template_args else [tools]
        for hashes, part in ((whole, messages), (prompts, messages[: last_answer[row]])):
            hashes[row] = xxh3_64_intdigest(json.dumps([part, *shared], sort_keys=True).encode())
    return whole, prompts
