"""Replace email addresses, phone numbers and card numbers. Digits alone could be an order's number,
a date or a sum, so a number goes only if its form, or the word before it, says what it is."""

import re
from collections.abc import Callable
from typing import NamedTuple

from dataprep.curation.rewriting import phones

# What a text must hold for anything to change, in RE2's syntax.
EMAIL_SIGN = r"@|%40"
NUMBER_SIGN = r"\d(?:[ .()/\-\n\x{A0}\x{2010}-\x{2013}]{0,3}\d){6}"

_LETTER = "A-Za-z0-9À-ɏЀ-ӿ"
# In the source of a string, something may follow a written "\n" at once.
_AFTER_ESCAPE = r"(?<=\\[nrt])"
_EMAIL = re.compile(
    rf"(?:(?<![{_LETTER}_.%+\\-])|{_AFTER_ESCAPE})(?P<marks>[._]*+)"
    rf"[{_LETTER}](?:[{_LETTER}_.%+'-]|\\_){{0,80}}(?:@|%40)"
    rf"(?P<host>(?:[{_LETTER}-]+\.)+)(?P<top>[A-Za-z]{{2,}}|рф)(?![A-Za-z0-9]|_\w)"
)
# As in logo@2x.png and x@w.shape.
_NO_DOMAIN = re.compile("png|jpe?g|gif|svg|webp|[jt]s|css|json|html|txt|weight|shape", re.I)
_USUAL_DOMAIN = re.compile("com|org|net|edu|gov|..", re.I)
_GAP = r"(?: - |[ .\-\xa0\u2010-\u2013])"
_STARTS = rf"(?:(?<![A-Za-z0-9+])(?<![A-Za-z0-9]_)(?<!\d[.:-])|{_AFTER_ESCAPE})"
_PHONE_RUN = re.compile(
    rf"(?=[\d(+](?:\D{{0,3}}\d){{6}}){_STARTS}(?:\+ ?|\(\+?)?"
    rf"\d++(?:(?:{_GAP}?[()]{_GAP}?|{_GAP})\d++){{0,30}}(?:/\d{{5,}})?"
)
_CARD_RUN = re.compile(
    rf"(?=\d{{4}}(?:\D?\d){{9}}){_STARTS}\d{{4,}}+(?:[ \xa0\n-]\d{{3,}}+){{0,30}}(?:\.0(?!\d))?"
)
# Visa, Mastercard, Mir, American Express, Diners Club, JCB, Discover and UnionPay.
_CARD_PREFIX = re.compile(
    r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{17}"
)
_CARD_GROUPS = re.compile(r"\d{4}(?:(?:\D\d{4}){3}(?:\D\d{3})?|\D\d{6}\D\d{4,5})|\d+")
_FILLER = (
    r"(?:[\s:：,#№.=\"'*()_/-]|number|nummer|num|no|nr|value|is|was|are|at|on|to|s|номер\w*|по|на"
    r"|мне|번호|[은는이가]|号码?|是|为"
)
_WORD_START = r"(?:(?<![a-z])|(?-i:(?<=[a-z]{2})(?=[A-Z])))"
_SAYS_PHONE = re.compile(
    rf"(?:{_WORD_START}(?:(?:tele|cell)?phone|tele?fon|téléphone|teléfono|tel|mobile|fax|whatsapp"
    r"|wa\.me|cell:|(?:my|contact) number|call(?: back)?|(?:call|text|reach|contact) (?:me|us))"
    rf"|\bтел|телефон\w*|звонит\w*|мой номер|전화|연락처|휴대폰|핸드폰|电话|手机|電話){_FILLER})*$",
    re.I,
)
_SAYS_CARD = re.compile(
    rf"(?:{_WORD_START}(?:(?:master|credit)?card|visa|amex)|\bкарт\w+|카드|卡){_FILLER})*$", re.I
)
# The numbers of a list may stand between the word and the one at hand.
_SAYS_OTHER = re.compile(
    rf"(?:{_WORD_START}(?:order|invoice|tracking|ticket|ref|reference|serial|sku|isbn|imei|version"
    rf"|part|case n\w+)|заказ\w*|трек|накладн\w+|주문|송장|订单|单号|[#№]){_FILLER}|id|code)*"
    r"(?:[\d-]{9,}(?:,| and) )*$",
    re.I,
)
_OPERATOR_BEFORE = re.compile(r"(?:[$€£]|[\d)] ?[=*×÷^] ?|[\d)][+-]|[\d)] \+ )$")
_OPERATOR_AFTER = re.compile(r" ?[=%]| ?[*×÷^] ?[\d(]|\+\d| \+ \d|(?!x\d|ext)[A-Za-z]|_\w|[.:]\d")
_CONTEXT_CHARS = 40


class _Context(NamedTuple):
    """What stands before a number, and whether it is a term of a sum or part of a word."""

    before: str
    is_term: bool


def _email(match: re.Match[str], key: str) -> str:
    before, after = match.string[: match.start()][-4:], match.string[match.end() : match.end() + 80]
    is_remote = (
        match[0].startswith("git@") or before in ("ssh ", "scp ") or re.match(r":[~/\w]+/", after)
    )
    # In code, A@B.dot is a product of matrices.
    is_code = (len(match["host"]) == 2 or after[:1] == "(") and not _USUAL_DOMAIN.fullmatch(
        match["top"]
    )
    is_other = is_remote or is_code or _NO_DOMAIN.fullmatch(match["top"])
    return match[0] if is_other else f"{match['marks']}[email]"


def _is_card(text: str, context: _Context) -> bool:
    digits = re.sub(r"\D", "", text)
    if not 13 <= len(digits) <= 19 or context.is_term:
        return False
    if _SAYS_CARD.search(context.before):
        return True
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    passes_luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    looks_so = passes_luhn and _CARD_PREFIX.fullmatch(digits) and _CARD_GROUPS.fullmatch(text)
    return bool(looks_so and not _SAYS_OTHER.search(context.before))


def _is_phone(text: str, context: _Context) -> bool:
    if context.is_term or not phones.may_be_one(text):
        return False
    if "+" in text:
        return phones.is_international(text, must_exist=bool(re.search(r"\d $", context.before)))
    if _SAYS_PHONE.search(context.before.removesuffix("[phone] ")) and not re.match(
        r"\S{10,} ", text
    ):
        return True
    return phones.is_national(text) and not _SAYS_OTHER.search(context.before)


def _in_runs(
    is_one: Callable[[str, _Context], bool], mark: str
) -> Callable[[re.Match[str], str], str]:
    """A run of digits may hold several numbers with spaces between, or a number and a date."""

    def replace(run: re.Match[str], key: str) -> str:
        if len(run[0]) < 7:
            return run[0]
        words, at, text = run[0].split(" "), 0, run.string
        ahead = f"{key} {text[max(run.start() - _CONTEXT_CHARS, 0) : run.start()]}"
        ends_in_a_term = bool(_OPERATOR_AFTER.match(text, run.end()))
        while at < len(words):
            before = (ahead + " ".join([*words[:at], ""]))[-2 * _CONTEXT_CHARS :]
            follows_an_operator = bool(_OPERATOR_BEFORE.search(before[-4:]))
            for end in range(min(at + 6, len(words)), at, -1):
                number, is_term = " ".join(words[at:end]), ends_in_a_term and end == len(words)
                # pandas writes a column of whole numbers as floats if it has an empty cell.
                if number.removesuffix(".0").isdigit():
                    number = number.removesuffix(".0")
                if is_one(number, _Context(before, follows_an_operator or is_term)):
                    words[at:end] = ["(" * (number[0] == "(" and ")" not in number) + mark]
                    break
            at += 1
        return " ".join(words)

    return replace


# Cards come before phones, which would take a part of one.
_KINDS: dict[str, tuple[re.Pattern[str], Callable[[re.Match[str], str], str]]] = {
    "email": (_EMAIL, _email),
    "card": (_CARD_RUN, _in_runs(_is_card, "[card]")),
    "phone": (_PHONE_RUN, _in_runs(_is_phone, "[phone]")),
}


def redacted(text: str, kinds: tuple[str, ...], key: str = "") -> tuple[str, list[str]]:
    """The text, and the kinds that were found in it. `key` is the JSON key that it stands under."""
    found: list[str] = []
    for kind, (pattern, replace) in _KINDS.items():
        if kind in kinds and (kind != "email" or "@" in text or "%40" in text):
            new = pattern.sub(lambda match: replace(match, key), text)  # noqa: B023 (used at once)
            text, found = new, found + [kind] * (new != text)
    return text, found


def blanked(text: str) -> str:
    """Without any digit or address, for text in which a number may be broken over lines."""
    return re.sub(r"\d", "#", re.sub(r"(?<!\S)(?=\S*?(?:@|%40))\S+", "[email]", text))
