"""Regroup long chains of OR and AND, as in (a OR b) OR (c OR d).

polars reads a chain as one level for each term, and its time grows with the cube of the depth.
"""

from dataclasses import dataclass, field

import sqlglot
from sqlglot.tokens import TokenType

from dataprep.sources.where.condition import BadCondition

_LONGEST_CHAIN = 4
# sqlglot parses by recursion, and runs out of stack at about 45.
_MOST_BRACKETS = 25
_CLOSERS = {
    TokenType.L_PAREN: TokenType.R_PAREN,
    TokenType.L_BRACKET: TokenType.R_BRACKET,
    TokenType.CASE: TokenType.END,
}
# These end one expression and begin the next, within a pair of brackets or a CASE.
_DIVIDERS = (TokenType.COMMA, TokenType.ALIAS, TokenType.WHEN, TokenType.THEN, TokenType.ELSE)


@dataclass
class _Group:
    """The text between a pair of brackets, as far as it has been read."""

    closer: TokenType | None = None
    finished: list[str] = field(default_factory=list)
    # Of the expression at hand: the terms of its OR, those of its last AND, and the last term.
    alternatives: list[str] = field(default_factory=list)
    conditions: list[str] = field(default_factory=list)
    words: list[str] = field(default_factory=list)
    is_in_between: bool = False

    def add(self, kind: TokenType, word: str) -> None:
        if kind == TokenType.OR:
            self._end_alternative()
        elif kind == TokenType.AND and not self.is_in_between:
            self._end_condition()
        elif kind in _DIVIDERS:
            self.end_expression(word)
        else:
            self.words.append(word)
        if kind in (TokenType.BETWEEN, TokenType.AND):
            self.is_in_between = kind == TokenType.BETWEEN

    def end_expression(self, word: str) -> None:
        self._end_alternative()
        self.finished += [_joined(self.alternatives, "OR"), word]
        self.alternatives = []

    def _end_alternative(self) -> None:
        self._end_condition()
        self.alternatives.append(_joined(self.conditions, "AND"))
        self.conditions = []

    def _end_condition(self) -> None:
        self.conditions.append("".join(self.words))
        self.words = []


def _joined(terms: list[str], operator: str) -> str:
    if len(terms) <= _LONGEST_CHAIN:
        return f" {operator} ".join(terms)
    half = len(terms) // 2
    return f"({_joined(terms[:half], operator)}) {operator} ({_joined(terms[half:], operator)})"


def regrouped(sql: str) -> str:
    """SQL of the same meaning, without comments. SQL whose brackets don't match stays as it is."""
    groups, last_end = [_Group()], 0
    for token in sqlglot.tokenize(sql, "postgres"):
        word = sql[token.start : token.end + 1]
        if token.start > last_end:
            word = f" {word}"
        last_end = token.end + 1
        if token.token_type in _CLOSERS:
            groups.append(_Group(_CLOSERS[token.token_type], [word]))
            if len(groups) - 1 > _MOST_BRACKETS:
                raise BadCondition(f"is nested too deeply: in more than {_MOST_BRACKETS} brackets")
        elif token.token_type == groups[-1].closer:
            inner = groups.pop()
            inner.end_expression(word)
            groups[-1].words.append("".join(inner.finished))
        else:
            groups[-1].add(token.token_type, word)
    if len(groups) > 1:
        return sql
    groups[0].end_expression("")
    return "".join(groups[0].finished)
