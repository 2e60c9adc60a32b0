"""Take quoted mail out of a message."""

import re
from itertools import islice

from dataprep.curation.rewriting.mail import lines_of, phrases

_FROM = r"\*{0,2}(?:From|Von|De|Da|Van|Od|Fra|Från|От|От кого|보낸 ?사람|发件人|差出人) ?[:：]"
_SUBJECT = (
    r"\n\**(?:Subject|Betreff|Objet|Asunto|Oggetto|Onderwerp|Temat|Emne|Ämne|Тема|제목|主题|件名)"
)
_DIVIDER = (
    r"[-#]{2,} ?(?:Original Message|Ursprüngliche Nachricht|Исходное сообщение|원본 메시지|原始邮件"
    r"|(?:Please )?(?:type your |write your )?reply above this line) ?[-#]{2,}"
)
# An RE2 pattern that matches every text that this cleaner changes.
SIGN = rf"(?im:^ *(?:>|{_FROM}|{_DIVIDER})|[0-9@].*[:：] *$)"

_WROTE = re.compile(phrases("wrote_header"), re.I)
_FROM_LINE, _DIVIDER_LINE = re.compile(_FROM), re.compile(_DIVIDER, re.I)
_HEADER_BLOCK = re.compile(rf"{_FROM}.*(?:\n\**\w[\w ]{{0,15}}[:：].*){{2,}}", re.I)
# A journey has a "From:" and a "To:" too.
_OF_A_MAIL = re.compile(rf"\w@\w|{_SUBJECT}", re.I)
_BRINGS_IN = re.compile(r"[:：]$|^-+ ?(?:Forwarded|Пересылаемое|Weitergeleitete)", re.I)
_TIME_OR_ADDRESS = re.compile(r"\d:\d\d|\w@\w")
# A call-out in Markdown, or a command after a prompt such as R's.
_NO_MAIL = re.compile(r">\s*(?:\*\*|\[!|(?:Note|Warning|Tip):|[\w.]+(?:\(.*\);?$| <- ))")
_LONGEST_HEADER = 300


def without_quotes(text: str) -> tuple[str, str]:
    """The text, and what was taken out. Replies between and below quoted lines stay."""
    if "\n" not in text:
        return text, ""
    lines, bare = lines_of(text)
    gone = set(_after_a_header(bare) or _at_the_end(bare))
    if not gone:
        return text, ""
    kept = "\n".join(line for at, line in enumerate(lines) if at not in gone)
    return re.sub(r"\n{3,}", "\n\n", kept).rstrip(), "\n".join(lines[at] for at in sorted(gone))


def _is_quoted(line: str) -> bool:
    """Python's prompt is three, and a comparison or an arrow may open a line too."""
    return line.startswith(">") and not line.startswith((">>> ", ">="))


def _after_a_header(bare: list[str]) -> list[int]:
    before = ""
    for at, line in enumerate(bare):
        if not line:
            continue
        if _DIVIDER_LINE.fullmatch(line) or _opens_a_header_block(bare, at, before):
            while at and not bare[at - 1].strip("_-"):
                at -= 1
            return list(range(at, len(bare)))
        if count := _wrote_lines(bare, at, is_first=not before):
            rest = range(at + count, len(bare))
            is_marked = next(filter(None, bare[rest.start :]), "").startswith(">")
            quoted = [n for n in rest if bare[n].startswith(">") or not is_marked]
            return [*range(at, rest.start), *quoted]
        before = line
    return []


def _opens_a_header_block(bare: list[str], at: int, before: str) -> bool:
    """At the top of a message, after a colon or in a forwarded mail, it is the message's matter."""
    if not before or not _FROM_LINE.match(bare[at]) or _BRINGS_IN.search(before):
        return False
    block = _HEADER_BLOCK.match("\n".join(islice(filter(None, bare[at : at + 12]), 6)))
    return bool(block and _OF_A_MAIL.search(block[0]))


def _wrote_lines(bare: list[str], at: int, is_first: bool) -> int:
    """How many lines "On Monday, … wrote:" takes here: mail programs wrap it. 0 if it isn't."""
    for count in (1, 2):
        header = " ".join(bare[at : at + count])
        if header.endswith((":", "：")) and len(header) < _LONGEST_HEADER and _WROTE.match(header):
            # Patterns that begin with anything would take in the line before the header too.
            if count == 2 and _WROTE.match(bare[at + 1]) and not bare[at][-1:].isdigit():
                continue
            is_marked = _is_quoted(next(filter(None, bare[at + count : at + count + 3]), ""))
            has_a_date = len(re.findall(r"\d+", header)) > 1
            if _TIME_OR_ADDRESS.search(header) or is_marked + has_a_date + (not is_first) > 1:
                return count
    return 0


def _at_the_end(bare: list[str]) -> list[int]:
    """Quoted lines that end a message, unless a colon brings them in as part of it."""
    at = len(bare)
    while at and (_is_quoted(bare[at - 1]) or not bare[at - 1]):
        at -= 1
    first = next(filter(None, bare[at:]), "")
    is_part = (at and bare[at - 1].endswith((":", "："))) or _NO_MAIL.match(first)
    return [] if is_part or not first else list(range(at, len(bare)))
