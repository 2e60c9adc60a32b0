"""Names and numbers that prepared folders store, and that therefore never change."""

from enum import IntEnum, IntFlag

IGNORED_LABEL = -100
SPLITS = ("train", "validation")


class Outcome(IntEnum):
    KEPT = 0
    TRUNCATED = 1
    DROPPED = 2
    REJECTED = 3


class Note(IntFlag):
    """What happened to a row, or was seen in it. Stored in the ledger, so values never change."""

    TURNS_DROPPED = 1
    PROMPT_CUT = 2
    ANSWER_CUT = 4
    SPLIT = 8
    SPECIAL_TEXT = 16
    CONTENT_DISCARDED = 32
    MOJIBAKE = 64
    MERGED_ROWS = 128
