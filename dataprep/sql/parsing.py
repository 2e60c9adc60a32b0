"""Check an expression, and decide what each mention of a column compares: cells are only text.

sqlglot reads the expression, since polars doesn't show what it has parsed. polars evaluates it.
"""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.annotate_types import annotate_types
from sqlglot.tokens import TokenType

from dataprep.sql.condition import FLOAT_DIGITS, BadCondition, Condition, Kind, Mention
from dataprep.support.wording import preview

_BEYOND_THE_ROW = (exp.Query, exp.Table, exp.AggFunc, exp.Window, exp.Star)
_UNREPEATABLE = (exp.Rand, exp.CurrentDate, exp.CurrentTime, exp.CurrentTimestamp)
_ARITHMETIC = (exp.Add, exp.Sub, exp.Mul, exp.Div, exp.IntDiv, exp.Mod, exp.Neg, exp.Pow)
_OF_NUMBERS = (
    exp.Abs,
    exp.Round,
    exp.Floor,
    exp.Ceil,
    exp.Sqrt,
    exp.Ln,
    exp.Log,
    exp.Exp,
    exp.Sign,
)
_ORDERINGS = (exp.GT, exp.GTE, exp.LT, exp.LTE, exp.Between)
_COMPARISONS = (*_ORDERINGS, exp.EQ, exp.NEQ, exp.NullSafeEQ, exp.NullSafeNEQ, exp.In, exp.Is)
# SQL functions that return one of their arguments.
_CHOICES = (exp.Coalesce, exp.Nullif, exp.Greatest, exp.Least, exp.Paren)
_DATE = re.compile(r"\d{4}-\d\d(-\d\d[^']*)?$")
_STRING_OR_BACKTICKS = re.compile(r"""('[^']*'|"[^"]*")|`([^`"]*)`""")
# polars' time grows with the cube of the depth. A chain of 1,000 ORs is 20 levels deep.
_MOST_LEVELS = 100
# In one list, each column is compared with every other item.
_MOST_LISTED_COLUMNS = 100
_TOO_DEEP = (
    "is nested too deeply, or has too many terms in one sum or CASE. "
    "Join conditions with OR and AND, or list values with IN"
)

_LONGEST_CHAIN = 4
# sqlglot parses by recursion, and runs out of stack at about 45.
_MOST_BRACKETS = 25
_CLOSERS = {
    TokenType.L_PAREN: TokenType.R_PAREN,
    TokenType.L_BRACKET: TokenType.R_BRACKET,
    TokenType.CASE: TokenType.END,
}
# Tokens that end one expression and begin the next, within brackets or a CASE.
_DIVIDERS = (TokenType.COMMA, TokenType.ALIAS, TokenType.WHEN, TokenType.THEN, TokenType.ELSE)


@cache
def parse_condition(text: str) -> Condition:
    text = _STRING_OR_BACKTICKS.sub(lambda match: match[1] or f'"{match[2]}"', text)
    text, statements = _parsed(text)
    numbers: dict[Mention, int] = {}
    edits = {}
    for column in _checked(statements).find_all(exp.Column):
        kind, others = _meaning(column)
        mention = Mention(tuple(part.name for part in column.parts), kind)
        span = column.parts[0].meta["start"], column.parts[-1].meta["end"] + 1
        edits[span] = f" c{numbers.setdefault(mention, len(numbers))} "
        for word in others:
            spelled = word.name.lower() if kind == "lowercase" else word.name.replace("T", " ")
            edits[word.meta["start"], word.meta["end"] + 1] = f"'{spelled}'"
    return Condition(_edited(text, edits), tuple(numbers))


def _edited(text: str, edits: dict[tuple[int, int], str]) -> str:
    pieces, done = [], 0
    for (start, end), replacement in sorted(edits.items()):
        pieces += [text[done:start], replacement]
        done = end
    return "".join([*pieces, text[done:]])


def _parsed(text: str) -> tuple[str, list[Any]]:
    """The text as polars is to get it, and the tree of each statement in it."""
    logging.getLogger("sqlglot").setLevel(logging.ERROR)
    try:
        text = regrouped(text)
        return text, sqlglot.parse(text, dialect="postgres")
    except RecursionError:
        raise BadCondition(_TOO_DEEP) from None
    except sqlglot.errors.SqlglotError as error:
        near = next((found["highlight"] for found in getattr(error, "errors", ())), None)
        raise BadCondition(
            f"is not SQL, near {preview(near)!r}" if near else "is not SQL"
        ) from None


def _depth(tree: Any) -> int:
    """As polars nests the expression, where each WHEN of a CASE is a level."""
    deepest, waiting = 0, [(tree, 1)]
    while waiting:
        node, depth = waiting.pop()
        deepest = max(deepest, depth)
        levels = len(node.args["ifs"]) if isinstance(node, exp.Case) else 1
        waiting += [(child, depth + levels) for child in node.iter_expressions()]
    return deepest


def _longest_list_of_columns(tree: Any) -> int:
    holders = Counter(id(column.parent) for column in tree.find_all(exp.Column))
    return max(holders.values(), default=0)


def _checked(statements: list[Any]) -> Any:
    """The tree of the one condition, with the type of each node."""
    tree, *others = statements
    if tree and _depth(tree) > _MOST_LEVELS:
        raise BadCondition(_TOO_DEEP)
    if tree and _longest_list_of_columns(tree) > _MOST_LISTED_COLUMNS:
        raise BadCondition(
            f"has more than {_MOST_LISTED_COLUMNS} columns in one list. Put text in 'quotes'"
        )
    if tree and tree.find(*_BEYOND_THE_ROW):
        raise BadCondition("can read only the row at hand, so it takes no query, sum or window")
    if others or not isinstance(tree, exp.Condition | exp.Paren):
        raise BadCondition("is not one condition")
    if tree.find(exp.Any, exp.ArrayContains, exp.ArraySize):
        raise BadCondition("reads a list as its text, so look into it with LIKE '%word%'")
    if tree.find(*_UNREPEATABLE):
        raise BadCondition("must choose the same rows in every run, so it takes no chance or clock")
    return annotate_types(tree, dialect="postgres")


def _meaning(column: Any) -> tuple[Kind, list[Any]]:
    """How a column is read at this place, and the texts beside it that must be spelled alike."""
    node, others = column, list[Any]()
    while isinstance(parent := node.parent, _CHOICES):
        others += [other for other in parent.iter_expressions() if other is not node]
        node = parent
    is_test = isinstance(parent, exp.If) and node is parent.this
    if parent is None or is_test or isinstance(parent, exp.Connector | exp.Not):
        return "truth", []
    is_cast = isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.NUMERIC_TYPES)
    if is_cast or isinstance(parent, _ARITHMETIC + _OF_NUMBERS):
        return "number", []
    if isinstance(parent, exp.Extract) or (
        isinstance(parent, exp.Cast) and parent.to.is_type(*exp.DataType.TEMPORAL_TYPES)
    ):
        return "date", []
    tests_for_null = bool(others) or isinstance(parent, exp.Is)
    if isinstance(parent, _COMPARISONS):
        others += [other.unnest() for other in parent.iter_expressions() if other is not node]
    if any(other.is_int and len(other.sql()) > FLOAT_DIGITS for other in others):
        return "id", []
    if any(map(_is_number, others)):
        return "number", []
    if any(other.is_type(exp.DataType.Type.BOOLEAN) for other in others):
        return "truth", []
    if any(other.is_type(*exp.DataType.TEMPORAL_TYPES) for other in others):
        return "date", []
    if isinstance(parent, _ORDERINGS) and all(o.is_string and _DATE.match(o.name) for o in others):
        return "date as text", others
    if tests_for_null:
        return "text or null", []
    if others and all(o.is_string and o.name.lower() in ("true", "false") for o in others):
        return "lowercase", others
    if isinstance(parent, _COMPARISONS) and all(isinstance(o, exp.Column) for o in others):
        return "rank", []
    return "text", []


def _is_number(node: Any) -> bool:
    if isinstance(node, _CHOICES):
        return any(map(_is_number, node.iter_expressions()))
    return isinstance(node, _ARITHMETIC + _OF_NUMBERS) or node.is_type(*exp.DataType.NUMERIC_TYPES)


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
