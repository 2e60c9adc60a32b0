"""The reasons for which curation drops a row. One may end in the place of another row."""

FILTERED = "left out by --where"
PRIVATE = "marked as private"
OTHER_SPLIT = "of another split"
EXCLUDED = "its prompt holds one of --exclude"
DUPLICATE = "an exact duplicate of an earlier row"
NEAR_DUPLICATE = "a near-duplicate of an earlier row"
NOT_SAMPLED = "not in the --sample"
IN_VALIDATION = "a copy of a validation row"
BEYOND_SHARE = "beyond its source's share"
# These are asked for, however many rows have them.
ASKED_FOR = (
    FILTERED,
    OTHER_SPLIT,
    EXCLUDED,
    DUPLICATE,
    NEAR_DUPLICATE,
    NOT_SAMPLED,
    IN_VALIDATION,
    BEYOND_SHARE,
)
# This one rejects a row of a table.
MERGED_ROWS = "a cell looks like other rows, which a stray quote has taken in"
# Matches the place at the end of a reason.
PLACE = r" \(see .*\)$"


def naming(reason: str, place: str) -> str:
    return f"{reason} (see {place})"


def without_place(reason: str) -> str:
    return reason.partition(" (see ")[0] if reason.startswith(ASKED_FOR) else reason
