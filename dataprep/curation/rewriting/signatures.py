"""Take the signature off a message: a closing, a name, and the short lines that follow."""

import re

from dataprep.curation.rewriting.mail import lines_of, phrases

_CLOSINGS, _DEVICES = phrases("signatures"), phrases("sent_from")
# An RE2 pattern that matches every text that this cleaner changes.
SIGN = rf"(?im:\n *(?:--|{_CLOSINGS}|{_DEVICES}))"

_CLOSING = re.compile(rf"(?:{_CLOSINGS})(?:(?P<mark>[,.!，]*)$|[,，] *(?P<name>.{{1,40}})$)", re.I)
# Closings that also occur in the middle of a message, as real thanks.
_THANKS = re.compile(
    r"(?:(?:many )?thanks|thank you|best|cheers|спасибо|감사합니다|고맙습니다)\W*$", re.I
)
_DEVICE = re.compile(rf"(?:{_DEVICES})[^,?!]{{0,30}}$", re.I)
_GREETING = re.compile(
    r"(?:hi|hello|hey|dear|здравствуйте|привет|добрый \w+)\b(?:\W+\w+){0,2}\W*$", re.I
)
_NO_NAME = re.compile(r"[\d:?]|^(?:I|We|You|Your|It|My|The order|Please)\b")
_DISCLAIMER = re.compile(r"confidential|intended (?:only|solely|recipient)|конфиденциальн", re.I)
_CODE_OR_LIST = re.compile(r"```|[{}=;]|^[-*•] |^\d+[.)] |^P\.? ?S\b")
# Tried only where a word starts: from each letter, a long word would cost its length squared.
_LINK_OR_ADDRESS = re.compile(r"(?<!\S)\S+(?:://|@)\S+")
_MOST_LINES, _MOST_WORDS = 14, 10


def without_signature(text: str) -> tuple[str, str]:
    """The text, and what was taken out."""
    if "\n" not in text:
        return text, ""
    lines, bare = lines_of(text)
    filled = [at for at, line in enumerate(bare) if line]
    for index in range(max(1, len(filled) - _MOST_LINES), len(filled)):
        at, rest = filled[index], [bare[at] for at in filled[index + 1 :]]
        leaves_a_greeting = index == 1 and _GREETING.match(bare[filled[0]]) and len(rest) > 0
        if (
            _opens_one(bare[at], rest)
            and _are_its_lines(rest)
            and not (leaves_a_greeting and _THANKS.match(bare[at]))
        ):
            return "\n".join(lines[:at]).rstrip(), "\n".join(lines[at:])
    return text, ""


def _opens_one(line: str, rest: list[str]) -> bool:
    if line == "--":
        return bool(rest) and not _is_sentence(rest[0])
    if _DEVICE.match(line):
        return all(_DEVICE.match(other) or _DISCLAIMER.search(other) for other in rest[:1])
    if not (closing := _CLOSING.match(line)):
        return False
    if closing["name"]:
        return _is_name(closing["name"]) and not closing["name"].islower()
    is_thanks, has_comma = _THANKS.match(line), closing["mark"] in (",", "，")
    if not rest:
        return has_comma or not is_thanks
    if is_thanks and not has_comma:
        return _is_name(rest[0]) and rest[0].istitle() and line.lower() != "best"
    return _is_name(rest[0]) or not is_thanks


def _is_name(text: str) -> bool:
    words = text.split()
    is_capitalized = not text[0].islower() or len(words) == 1
    return (
        len(words) <= 5 and is_capitalized and not _NO_NAME.search(text) and not _is_sentence(text)
    )


def _are_its_lines(lines: list[str]) -> bool:
    """A legal notice may follow in sentences of any length."""
    for index, line in enumerate(lines):
        if index and _DISCLAIMER.search(line):
            return True
        line = _LINK_OR_ADDRESS.sub("@", line)
        if _is_sentence(line) or _CODE_OR_LIST.search(line):
            return False
    return True


def _is_sentence(line: str) -> bool:
    words = [word for word in re.split(r"[\s,.!]+", line) if word.isalpha()]
    is_lowercase = sum(map(str.islower, words)) > 1 or line[0].islower()
    ends_as_one = line.endswith(("?", "？")) or (line.endswith((".", "!", "。")) and is_lowercase)
    return ends_as_one or len(words) > _MOST_WORDS or bool(re.match(r"(?:I|We|but)\b", line))
