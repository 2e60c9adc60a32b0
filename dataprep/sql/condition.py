"""A parsed expression, which a worker evaluates on a part's cells."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Literal, NamedTuple

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.reasons import Reason
from dataprep.core.rows import CellPath
from dataprep.errors import UsageError
from dataprep.support.wording import first_line, quoted

# "lowercase" is for a comparison with 'true', which programs spell in three ways. "rank" is for
# comparing two columns: as numbers where both cells are, and else as text.
# "id" is a whole number that is too long for a float.
# "date as text" is for a comparison with text like '2026-03', which only cells of that form allow.
Kind = Literal[
    "text", "text or null", "lowercase", "number", "id", "truth", "date", "date as text", "rank"
]
FLOAT_DIGITS = 15
FILTERED = Reason.of_step("--where", "where", "left out by --where")
UNCOMPARED = FILTERED._replace(
    code="where-uncompared", remedy="If that is wrong, mend those cells, or compare them as text."
)
_TRUTHS = {
    **dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False),
}
_NOUNS = {
    "number": "not a number",
    "id": "not a whole number",
    "truth": "neither true nor false",
    **dict.fromkeys(("date", "date as text"), "not a date like 2026-01-31"),
}


class BadCondition(Exception):
    """A fault in the expression. The message is a clause that follows "--where"."""


@contextmanager
def explained(names: str = "") -> Iterator[None]:
    try:
        yield
    except BadCondition as error:
        raise UsageError(
            f"--where {error}. {names}Write it like \"public = 'true' AND score >= 4\"."
        ) from None


class Mention(NamedTuple):
    path: CellPath
    kind: Kind


class Condition(NamedTuple):
    """In `sql`, the mentions are named c0, c1 and so on."""

    sql: str
    mentions: tuple[Mention, ...]

    def failures(self, cells_of: Callable[[CellPath], Strings], count: int) -> dict[int, Reason]:
        """The rows for which the expression doesn't hold, each with its reason."""
        import polars as pl

        paths = dict.fromkeys(path for path, _ in self.mentions)
        texts = {path: pl.Series(cells_of(path).array) for path in paths}
        ranks = _ranks({path: texts[path] for path, kind in self.mentions if kind == "rank"}, count)
        columns = {
            f"c{number}": ranks[path] if kind == "rank" else _typed(texts[path], kind)
            for number, (path, kind) in enumerate(self.mentions)
        }
        frame = pl.DataFrame({**columns, "row": np.arange(count)})
        try:
            result = frame.with_columns(holds=pl.sql_expr(self.sql))["holds"]
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise BadCondition(f"can't be evaluated ({first_line(error)})") from None
        if result.dtype != pl.Boolean:
            raise BadCondition("is neither true nor false")
        reasons = dict.fromkeys((~result.fill_null(False)).arg_true().to_list(), FILTERED)
        for (path, kind), values in zip(self.mentions, columns.values(), strict=True):
            if kind in _NOUNS:
                is_unread = result.is_null() & values.is_null() & (texts[path] != "")
                text = f"{FILTERED}: {quoted(['.'.join(path)])} is {_NOUNS[kind]}"
                reason = UNCOMPARED._replace(text=text)
                reasons |= dict.fromkeys(is_unread.arg_true().to_list(), reason)
        return reasons


def _ranks(texts: Mapping[CellPath, Any], count: int) -> dict[CellPath, Any]:
    """Each cell's place in one order of all these columns' cells: numbers first, and then text."""
    import polars as pl

    if not texts:
        return {}
    every = pl.concat(list(texts.values())).replace("", None)
    is_exact = (every.str.len_bytes() <= FLOAT_DIGITS).fill_null(True)
    numbers = every.cast(pl.Float64, strict=False).set(~is_exact, None).rank("dense")
    ranks = numbers.fill_null(every.rank("dense") + len(every))
    return {path: ranks.slice(index * count, count) for index, path in enumerate(texts)}


def _typed(text: Any, kind: Kind) -> Any:
    import polars as pl

    match kind:
        case "text or null":
            return text.replace("", None)
        case "lowercase":
            return text.str.to_lowercase()
        case "number":
            return text.cast(pl.Float64, strict=False).fill_nan(None)
        case "id":
            return text.cast(pl.Int64, strict=False)
        case "truth":
            return text.str.to_lowercase().replace_strict(_TRUTHS, default=None)
        case "date":  # to the second, and as written: a time zone is passed over
            written = text.str.extract(r"^(\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d)?)?)")
            padded = (written.str.replace("T", " ") + " 00:00:00").str.replace(
                r"^(\S+ \d\d:\d\d) ", "${1}:00"
            )
            return padded.str.slice(0, 19).str.to_datetime("%Y-%m-%d %H:%M:%S", strict=False)
        case "date as text":
            return text.str.extract(r"^(\d{4}-\d\d.*)").str.replace("T", " ")
    return text
