"""Take quoted mail and signatures out of a message.

The phrases are mail-parser-reply's, for 13 languages, and ours for Russian. Its parser isn't used:
that strips every line's indentation, and takes all from a list's "- item" on for a signature.
"""

import re
from collections.abc import Iterator

from mailparser_reply.constants import MAIL_LANGUAGES

from dataprep.curation.rewriting.texts import CODE

_MORE = {
    "wrote_header": [
        r"^.*\d.* (?:пишет|написал(?:а|\(а\))?|писал(?:а|\(а\))?)\b.*:$",
        r"^.*\d:\d\d.*<\S+@\S+>\s*(?:님이 작성)?[:：]$",  # Gmail, in most languages
        r"^.*<\S+@\S+> (?:wrote|writes):$",
        r"^在 ?\d{4}.*写道[:：]$",
    ],
    "signatures": [
        "(?:warm|warmest|many|with|with best|with kind|thanks (?:and|&)) (?:regards|thanks|wishes)",
        "best wishes|cheers|sincerely|sincerely yours|yours (?:sincerely|truly|faithfully)",
        "с уважением|с наилучшими пожеланиями|всего (?:доброго|хорошего)|спасибо|此致敬礼",
    ],
    "sent_from": ["Sent from (?:Mail|Outlook|Yahoo)", "Отправлено (?:с|из)"],
}
# Swedish has "/name", which is also how paths and commands begin.
_TOO_WIDE = (r"/\w+",)


def _phrases(kind: str) -> Iterator[str]:
    for found in (language.get(kind) or () for language in (*MAIL_LANGUAGES.values(), _MORE)):
        for phrase in [found] if isinstance(found, str) else found:
            spelled = re.sub(r"\\u(\w{4})", lambda code: chr(int(code[1], 16)), phrase)  # for RE2
            yield from [spelled] * (phrase not in _TOO_WIDE)


_CLOSINGS = "|".join(phrase.rstrip(",.，") for phrase in _phrases("signatures"))
_DEVICES = "|".join(_phrases("sent_from"))
_FROM = r"\*?(?:From|Von|De|Da|Van|Od|Fra|Från|От|От кого|보낸 ?사람|发件人|差出人) ?[:：]"
_ORIGINAL = "Original Message|Ursprüngliche Nachricht|Исходное сообщение|원본 메시지|原始邮件"
# What a text must hold for anything to change, in RE2's syntax.
QUOTE_SIGN = rf"(?im:^ *(?:>|{_FROM})|[0-9@].*[:：] *$|{_ORIGINAL})"
SIGNATURE_SIGN = rf"(?im:\n *(?:--|{_CLOSINGS}|{_DEVICES}))"

_WROTE = re.compile("|".join(f"(?:{phrase})" for phrase in _phrases("wrote_header")), re.I)
_ORIGINAL_LINE = re.compile(rf"-{{2,}} ?(?:{_ORIGINAL}) ?-{{2,}}", re.I)
_HEADER_BLOCK = re.compile(rf"{_FROM}.*(?:\n\*?\w[\w ]{{0,15}}[:：].*){{2,}}", re.I)
_TIME_OR_ADDRESS = re.compile(r"\d:\d\d|\b20\d\d\b|\w@\w")
_CLOSING = re.compile(rf"(?:{_CLOSINGS})(?:[,.!，]* *$|[,，] *(?P<name>.{{1,40}})$)", re.I)
_DEVICE = re.compile(rf"(?:{_DEVICES})[^,?!]{{0,30}}$", re.I)
_LONGEST_HEADER, _MOST_SIGNATURE_LINES, _MOST_SIGNATURE_WORDS = 300, 8, 10


def _lines(text: str) -> tuple[list[str], list[str]]:
    """The lines, and the same stripped, with ``` in the place of each line of fenced code."""
    masked = CODE.sub(lambda code: re.sub("(?m)^.*$", "```", code[0]) if code[1] else code[0], text)
    return text.split("\n"), [line.strip() for line in masked.split("\n")]


def _is_quoted(line: str) -> bool:
    """Python's prompt is three, and a comparison or an arrow may open a line too."""
    return line.startswith(">") and not line.startswith((">>> ", ">="))


def _wrote_lines(bare: list[str], at: int) -> int:
    """How many lines "On Monday, … wrote:" takes here: mail programs wrap it. 0 if it isn't."""
    for count in (1, 2):
        header = " ".join(bare[at : at + count])
        if header.endswith((":", "：")) and len(header) < _LONGEST_HEADER and _WROTE.match(header):
            following = next(filter(None, bare[at + count : at + count + 3]), "")
            # Patterns that begin with anything would take in the line before the header too.
            is_next = count == 2 and _WROTE.match(bare[at + 1]) and not bare[at][-1:].isdigit()
            if not is_next and (_is_quoted(following) or _TIME_OR_ADDRESS.search(header)):
                return count
    return 0


def without_quotes(text: str) -> tuple[str, str]:
    """The text, and what was taken out. Replies between and below quoted lines stay."""
    if "\n" not in text:
        return text, ""
    lines, bare = _lines(text)
    gone = set(_after_a_header(bare) or _at_the_end(bare))
    if not gone:
        return text, ""
    kept = "\n".join(line for at, line in enumerate(lines) if at not in gone)
    return re.sub(r"\n{3,}", "\n\n", kept).rstrip(), "\n".join(lines[at] for at in sorted(gone))


def _after_a_header(bare: list[str]) -> list[int]:
    for at, line in enumerate(bare):
        block = _HEADER_BLOCK.match("\n".join(bare[at : at + 6])) if re.match(_FROM, line) else None
        # At the top of a message, or after a colon, such a block is a mail that is being written.
        before = next(filter(None, reversed(bare[:at])), ":") if block else ""
        is_block = block and _TIME_OR_ADDRESS.search(block[0]) and not before.endswith(":")
        if is_block or _ORIGINAL_LINE.fullmatch(line):
            while at and not bare[at - 1].strip("_-"):
                at -= 1
            return list(range(at, len(bare)))
        if line and (count := _wrote_lines(bare, at)):
            rest = range(at + count, len(bare))
            is_marked = next(filter(None, bare[rest.start :]), "").startswith(">")
            quoted = [n for n in rest if bare[n].startswith(">") or not is_marked]
            return [*range(at, rest.start), *quoted]
    return []


def _at_the_end(bare: list[str]) -> list[int]:
    """Quoted lines that end a message, unless a colon brings them in as part of it."""
    at = len(bare)
    while at and (_is_quoted(bare[at - 1]) or not bare[at - 1]):
        at -= 1
    is_part = at and bare[at - 1].endswith((":", "："))
    return [] if is_part or not any(bare[at:]) else list(range(at, len(bare)))


def without_signature(text: str) -> tuple[str, str]:
    """The text, and what was taken out. A signature has only short lines that aren't sentences."""
    if "\n" not in text:
        return text, ""
    lines, bare = _lines(text)
    filled, start = [at for at, line in enumerate(bare) if line], None
    for count, at in enumerate(reversed(filled[1:][-_MOST_SIGNATURE_LINES:])):
        line, closing = bare[at], _CLOSING.match(bare[at])
        is_signed = bool(closing and closing["name"] and _is_name(closing["name"]))
        is_closing = closing and not closing["name"] and (count > 0 or line.endswith(","))
        if is_signed or is_closing or _DEVICE.match(line) or (line == "--" and count):
            start = at
        elif _is_prose(line):
            break
    if start is None:
        return text, ""
    return "\n".join(lines[:start]).rstrip(), "\n".join(lines[start:])


def _is_name(text: str) -> bool:
    words = text.split()
    return len(words) <= 4 and not words[0][0].islower() and not _is_prose(text) and words[0] != "I"


def _is_prose(line: str) -> bool:
    words = [word for word in line.split() if word[0].isalpha()]
    lowercase = sum(word.isalpha() and word.islower() for word in re.split(r"[\s,.!]+", line))
    is_sentence = line.endswith((".", "!", "。")) and (lowercase > 1 or line[0].islower())
    is_code_or_list = re.search(r"```|[{}=;]|^[-*•] |^\d+[.)] |^P\.? ?S\b", line)
    asks = line.endswith(("?", "？"))
    return bool(
        len(words) > _MOST_SIGNATURE_WORDS
        or is_sentence
        or asks
        or is_code_or_list
        or lowercase > 3
    )
