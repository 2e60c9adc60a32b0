"""What finding quoted mail and finding signatures have in common.

The phrases are mail-parser-reply's, for 13 languages, and ours for Russian. Its parser isn't used:
that strips every line's indentation, and takes all from a list's "- item" on for a signature.
"""

import re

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
    "sent_from": [
        "Sent from (?:Mail|Outlook|Yahoo)",
        "Отправлено (?:с|из) (?:[A-Za-z]|моего|мобильн|приложения|почты)",
    ],
}
# Swedish has "/name", which is also how paths and commands begin.
_TOO_WIDE = (r"/\w+",)


def phrases(kind: str) -> str:
    """A pattern for any phrase of a kind, which RE2 reads too unless the phrases look ahead."""
    found = (language.get(kind) or () for language in (*MAIL_LANGUAGES.values(), _MORE))
    each = (phrase for some in found for phrase in ([some] if isinstance(some, str) else some))
    joined = "|".join(f"(?:{phrase.rstrip(',.，')})" for phrase in each if phrase not in _TOO_WIDE)
    return re.sub(r"\\u(\w{4})", lambda code: chr(int(code[1], 16)), joined)


def lines_of(text: str) -> tuple[list[str], list[str]]:
    """The lines, and the same stripped, with ``` in the place of each line of fenced code."""
    masked = CODE.sub(lambda code: re.sub("(?m)^.*$", "```", code[0]) if code[1] else code[0], text)
    return text.split("\n"), [line.strip() for line in masked.split("\n")]
