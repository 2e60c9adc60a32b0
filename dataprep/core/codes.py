"""Names and numbers that prepared folders store, and that therefore never change."""

from enum import IntEnum, IntFlag

IGNORED_LABEL = -100
SPLITS = ("train", "validation")


class Outcome(IntEnum):
    """What became of an input row. A rejected row couldn't be read; a dropped one was left out."""

    KEPT = 0
    TRUNCATED = 1
    DROPPED = 2
    REJECTED = 3


class Note(IntFlag):
    """What was done to a row, or seen in it. The ledger stores these bits."""

    TURNS_DROPPED = 1
    PROMPT_CUT = 2
    ANSWER_CUT = 4
    SPLIT = 8
    SPECIAL_TEXT = 16
    CONTENT_DISCARDED = 32
    MOJIBAKE = 64
    # A stray quote may have joined other rows to this row. The finding is "swallowed_rows".
    MERGED_ROWS = 128
    # By --where or --role NAME=skip.
    MESSAGES_LEFT_OUT = 256
    CLEANED = 512
    REDACTED = 1024
    # Stored more than once, to meet its source's share.
    REPEATED = 2048


# The notes of what the user asked for, which are no sign of trouble.
CURATION_NOTES = Note.MESSAGES_LEFT_OUT | Note.CLEANED | Note.REDACTED | Note.REPEATED
