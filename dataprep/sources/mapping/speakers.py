"""Tell a dialog of [speaker, text] turns from a dialog of [prompt, answer] pairs."""

import re
from collections.abc import Container, Sequence
from itertools import groupby
from typing import Any

# Speakers that have no role until --role gives them one, such as "agent" and "speaker_2".
_USUAL_SPEAKER = re.compile(
    r"(?:agent|support|operator|visitor|guest|caller|buyer|seller|doctor|patient|teacher|student"
    r"|interviewer|speaker|person|participant|user|usr|sys|оператор|пользователь|менеджер|상담원"
    r"|상담사|사용자|客服|客户|顾客|用户)[ _#-]?(?:\d+|(?<=[ _])[a-z])?"
)
# Prompts that are as short as a name.
_SHORT_PROMPT = re.compile(
    r"(?:hi|hello|hey|help|thanks|thank you|yes|no|ok|okay|sure|please|sorry|continue|go on|next"
    r"|more|again|why|start|stop|test|bye|goodbye|good \w+|hola|gracias|bonjour|merci|hallo|danke"
    r"|привет|здравствуйте|спасибо|да|нет|дальше|안녕|안녕하세요|네|你好|谢谢|继续)\b.*"
)
_LABEL = re.compile(r"[\w@#(][\w@#()'’. -]{0,39}(?<![. ])")
_MOST_WORDS = 3


def speaker_of(turn: Sequence[Any]) -> str:
    return str(turn[0]).strip().removesuffix(":")


def are_turns(pairs: Sequence[Sequence[Any]], roles: Container[str], is_history: bool) -> bool:
    """Whether each pair begins with its speaker. Doubt counts as a yes: an unknown speaker gets
    the row rejected, while a name that is taken for a prompt gets trained.

    A `history` column holds prompts and answers by convention, so a capital letter alone is no
    evidence of a name there.
    """
    if not pairs or not all(isinstance(pair[0], str | int) for pair in pairs):
        return False
    names = [speaker_of(pair) for pair in pairs]
    known = [name.casefold() in roles or _is_usual_speaker(name) for name in names]
    if known[0] or sum(known) > len(names) / 2:
        return True
    if not all(map(_is_label, names)):
        return False
    if any(known) or _has_a_returning_name(names):
        return True
    if is_history:
        return False
    if all(isinstance(pair[0], int) and isinstance(pair[1], str) for pair in pairs):
        return True
    # In ["Paris", "France"], neither side reads more like a message than the other.
    has_messages = not all(_is_proper_name(str(pair[1])) for pair in pairs)
    return has_messages and all(map(_is_proper_name, names))


def _is_usual_speaker(name: str) -> bool:
    return bool(_USUAL_SPEAKER.fullmatch(name.casefold()))


def _is_label(text: str) -> bool:
    """Whether a text is a few words that are no sentence and no greeting."""
    if not _LABEL.fullmatch(text) or len(text.split()) > _MOST_WORDS:
        return False
    return not _SHORT_PROMPT.fullmatch(text.casefold())


def _is_proper_name(text: str) -> bool:
    """As "Ana", "Dr. Lee" and "B" are."""
    if not _is_label(text) or not text[0].isupper():
        return False
    return not any(word[0].islower() for word in text.split())


def _has_a_returning_name(names: list[str]) -> bool:
    """Whether a name comes back after another, as in Ana, Bob, Ana."""
    return len(list(groupby(names))) > len(set(names))
