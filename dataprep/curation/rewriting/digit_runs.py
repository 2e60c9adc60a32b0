"""Find the numbers in a run of digits, which may hold several, or a number and a date."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

# Where a number may be wrapped. The line may end in the space or hyphen that was due there.
LINE_END = r"[ \xa0-]?\r?\n {0,8}"
_BETWEEN_WORDS = re.compile(rf"({LINE_END}|[ \xa0])")
_OPERATOR_BEFORE = re.compile(r"(?:[$€£]|[\d)] ?[=*×÷^] ?|[\d)][+-]|[\d)] \+ )\Z")
_OPERATOR_AFTER = re.compile(r" ?[=%]| ?[*×÷^] ?[\d(]|\+\d| \+ \d|(?!x\d|ext)[A-Za-z]|_\w|[.:]\d")
_CONTEXT_CHARS = 40
_LEAST_CHARS = 7
# As in +33 (0) 1 23 45 67 89.
_MOST_WORDS = 7


class Context(NamedTuple):
    """What stands before a number, and whether it is a term of a sum or part of a word."""

    before: str
    is_term: bool


@dataclass(frozen=True)
class Replacer:
    """Puts `mark` in the place of each number of a run that `is_one` accepts."""

    is_one: Callable[[str, Context], bool]
    mark: str

    def __call__(self, match: re.Match[str], key: str) -> str:
        if len(match[0]) < _LEAST_CHARS:
            return match[0]
        run, pieces, at = _Run(match, self.is_one), [], 0
        before = f"{key} {match.string[max(match.start() - _CONTEXT_CHARS, 0) : match.start()]}"
        while at < len(run.words):
            before = before[-2 * _CONTEXT_CHARS :]
            end = run.end_of_number(at, before)
            if end is None:
                piece, end = run.words[at], at + 1
            else:
                end = run.end_of_overlaps(at, end)
                is_in_brackets = run.words[at][0] == "(" and ")" not in "".join(run.words[at:end])
                piece = f"({self.mark}" if is_in_brackets else self.mark
            pieces.append(piece + run.gaps[end - 1])
            before, at = before + pieces[-1], end
        return "".join(pieces)


class _Run:
    """The words of a run, and the white space after each."""

    def __init__(self, match: re.Match[str], is_one: Callable[[str, Context], bool]) -> None:
        pieces = _BETWEEN_WORDS.split(match[0])
        self.words, self.gaps = pieces[::2], [*pieces[1::2], ""]
        self._is_one = is_one
        self._ends_in_a_term = bool(_OPERATOR_AFTER.match(match.string, match.end()))

    def end_of_number(self, start: int, before: str) -> int | None:
        """The end of the longest number that begins with this word."""
        follows_an_operator = bool(_OPERATOR_BEFORE.search(before[-4:]))
        for end in range(min(start + _MOST_WORDS, len(self.words)), start, -1):
            number = " ".join(self.words[start:end])
            # pandas writes a column of whole numbers as floats if it has an empty cell.
            if number.removesuffix(".0").isdigit():
                number = number.removesuffix(".0")
            is_term = follows_an_operator or (self._ends_in_a_term and end == len(self.words))
            if self._is_one(number, Context(before, is_term)):
                return end
        return None

    def end_of_overlaps(self, start: int, end: int) -> int:
        """How far the numbers reach that begin inside this one, unless another follows at once.

        In "4008 4111 1111 1111 1111", the first four groups pass for a card by chance. Numbers that
        overlap go as one, so that no part of the real one is left.
        """
        if end == len(self.words) or self.end_of_number(end, ""):
            return end
        return max([end, *(self.end_of_number(inner, "") or 0 for inner in range(start + 1, end))])
