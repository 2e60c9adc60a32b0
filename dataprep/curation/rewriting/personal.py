"""Replace email addresses, phone numbers and card numbers. Digits alone could be an order's number,
a date or a sum, so a number goes only if its form, or the word before it, says what it is."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import phonenumbers

# Where a number may be wrapped. The line may end in the space or hyphen that was due there.
LINE_END = r"[ \xa0-]?\r?\n {0,8}"
_BETWEEN_WORDS = re.compile(rf"({LINE_END}|[ \xa0])")
_OPERATOR_BEFORE = re.compile(r"(?:[$€£]|[\d)] ?[=*×÷^] ?|[\d)][+-]|[\d)] \+ )\Z")
_OPERATOR_AFTER = re.compile(r" ?[=%]| ?[*×÷^] ?[\d(]|\+\d| \+ \d|(?!x\d|ext)[A-Za-z]|_\w|[.:]\d")
_CONTEXT_CHARS = 40
_LEAST_CHARS = 7
# As in +33 (0) 1 23 45 67 89.
_MOST_WORDS = 7

_NORTH_AMERICAN = re.compile(
    r"(?:1[ .-]?)?(?:\(\d{3}\) ?\d{3}(?: - |[ .-])|\d{3}([.-])\d{3}\1)\d{4}"
)
_KOREAN_MOBILE = re.compile(r"010\d{8}")
_OTHER_FORMS = re.compile(
    r"\d{4}([-./])\d\d?\1\d\d?\b.*|\d\d?([-./])\d\d?\2(?:\d{4}|\d\d)(?![-./]?\d).*"  # dates
    r"|\d\d?\.\d\d ?- ?\d\d?\.\d\d|\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}"  # hours, decimals, addresses
    r"|[^(+]* - .*|-.*|.*-"  # differences
)
# The countries whose numbers are known without their country code, by how such a number begins.
_REGIONS = {
    re.compile(r"\(?0"): ("GB", "KR", "DE", "FR", "JP", "AU", "IN", "UA", "CN"),
    re.compile(r"8\D"): ("RU",),
    re.compile(r"\(?\d{3}\D+\d{3,4}\D\d{4}$"): ("US", "CN"),
    re.compile(r"\(\d\d\)"): ("BR",),
}

# For each kind, an RE2 pattern that matches every text that holds such a detail.
SIGNS = {
    "email": r"@|%40",
    # Seven digits that don't go on from a word, as those of "a1b0637-500013" do.
    "phone": r"(?:^|[^A-Za-z0-9]|\\[nrt])\d(?:[ .()/\-\n\x{A0}\x{2010}-\x{2013}]{0,3}\d){6}",
    "card": r"(?:^|[^A-Za-z0-9]|\\[nrt])\d{4}(?:[ \-\r\n\x{A0}]*\d){9}",
}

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
    rf"\d++(?:(?:{_GAP}?[()]{_GAP}?|{_GAP})\d++)*+(?:/\d{{5,}})?"
)
_CARD_RUN, _WRAPPED_CARD_RUN = (
    re.compile(
        rf"(?=\d{{4}}(?:(?:{gap})?\d){{9}}){_STARTS}\d{{4,}}+(?:(?:{gap})\d{{3,}}+)*+(?:\.0(?!\d))?"
    )
    for gap in (r"[ \xa0-]", rf"{LINE_END}|[ \xa0-]")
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


class Context(NamedTuple):
    """The text before a number, and whether the number is a term of a sum or part of a word."""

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


def _plain(text: str) -> str:
    text = text if text.isascii() else re.sub("[\u2010-\u2013]", "-", text.replace("\xa0", " "))
    return text if ")" in text else text.lstrip("(")


def may_be_one(text: str) -> bool:
    return 7 <= sum(map(str.isdigit, text)) <= 15 and not _OTHER_FORMS.fullmatch(_plain(text))


def is_international(text: str, must_exist: bool) -> bool:
    """Unless it must exist, the right length for its country is enough."""
    if not (number := _parsed(_plain(text), None)):
        return False
    reason = phonenumbers.is_possible_number_with_reason(number)
    is_possible = reason == phonenumbers.ValidationResult.IS_POSSIBLE
    return phonenumbers.is_valid_number(number) if must_exist else is_possible


def is_national(text: str) -> bool:
    text = _plain(text)
    if _NORTH_AMERICAN.fullmatch(text) or _KOREAN_MOBILE.fullmatch(text):
        return True
    if text.isdigit() or sum(map(str.isdigit, text)) < 9 or re.fullmatch(r"\d{3}( \d{3})+", text):
        return False
    if text.startswith("00"):
        return is_international(f"+{text[2:]}", must_exist=True)
    regions = (region for start, some in _REGIONS.items() if start.match(text) for region in some)
    return any(_is_written_so(text, region) for region in regions)


def _parsed(text: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None


def _is_written_so(text: str, region: str) -> bool:
    """Whether it is a number of this region, and begins in the groups that the region writes."""
    if not (number := _parsed(text, region)) or not phonenumbers.is_valid_number(number):
        return False
    usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    groups, usual_groups = re.findall(r"\d+", text), re.findall(r"\d+", usual)
    return groups[:2] == usual_groups[:2] and "".join(groups) == "".join(usual_groups)


def _email(match: re.Match[str], key: str) -> str:
    before = match.string[max(match.start() - 4, 0) : match.start()]
    after = match.string[match.end() : match.end() + 80]
    is_remote = (
        match[0].startswith("git@") or before in ("ssh ", "scp ") or re.match(r":[~/\w]+/", after)
    )
    # In code, A@B.dot is a product of matrices.
    is_code = (len(match["host"]) == 2 or after[:1] == "(") and not _USUAL_DOMAIN.fullmatch(
        match["top"]
    )
    is_other = is_remote or is_code or _NO_DOMAIN.fullmatch(match["top"])
    return match[0] if is_other else f"{match['marks']}[email]"


def _is_card(text: str, context: Context) -> bool:
    digits = text.replace(" ", "").replace("-", "").replace(".", "")
    if not 13 <= len(digits) <= 19 or context.is_term:
        return False
    if _SAYS_CARD.search(context.before):
        return True
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    passes_luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    looks_so = passes_luhn and _CARD_PREFIX.fullmatch(digits) and _CARD_GROUPS.fullmatch(text)
    return bool(looks_so and not _SAYS_OTHER.search(context.before))


def _is_phone(text: str, context: Context) -> bool:
    if context.is_term or not may_be_one(text):
        return False
    if "+" in text:
        return is_international(text, must_exist=bool(re.search(r"\d \Z", context.before)))
    if _SAYS_PHONE.search(context.before.removesuffix("[phone] ")) and not re.match(
        r"\S{10,} ", text
    ):
        return True
    return is_national(text) and not _SAYS_OTHER.search(context.before)


_CARDS = Replacer(_is_card, "[card]")
# A card that stands on one line comes first, so that it takes no digits of the next line along.
# Cards come before phones, which would take a part of one.
_PASSES: list[tuple[str, re.Pattern[str], Callable[[re.Match[str], str], str]]] = [
    ("email", _EMAIL, _email),
    ("card", _CARD_RUN, _CARDS),
    ("card", _WRAPPED_CARD_RUN, _CARDS),
    ("phone", _PHONE_RUN, Replacer(_is_phone, "[phone]")),
]


def redacted(text: str, kinds: tuple[str, ...], key: str = "") -> tuple[str, list[str]]:
    """The text, and the kinds that were found in it. `key` is the JSON key that it stands under."""
    found: list[str] = []
    for kind, pattern, replace in _PASSES:
        if kind not in kinds or not _may_match(pattern, text):
            continue
        new = pattern.sub(lambda match: replace(match, key), text)  # noqa: B023 (used at once)
        if new != text and kind not in found:
            found.append(kind)
        text = new
    return text, found


def _may_match(pattern: re.Pattern[str], text: str) -> bool:
    """A quick look that spares most texts a search."""
    if pattern is _EMAIL:
        return "@" in text or "%40" in text
    return pattern is not _WRAPPED_CARD_RUN or "\n" in text


def blanked(text: str) -> str:
    """Without any digit or address, for text in which a number may be broken over lines."""
    return re.sub(r"\d", "#", re.sub(r"(?<!\S)(?=\S*?(?:@|%40))\S+", "[email]", text))
