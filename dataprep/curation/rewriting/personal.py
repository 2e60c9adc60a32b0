"""Replace email addresses, phone numbers and card numbers. Digits alone could be an order's number,
a date or a sum, so a number goes only if its form, or the word before it, says what it is."""

import re
from collections.abc import Callable

import phonenumbers

# What a text must hold for anything to change, in RE2's syntax.
EMAIL_SIGN = r"@|%40"
NUMBER_SIGN = r"\d(?:[ .()/\-\x{A0}\x{2010}-\x{2013}]{0,3}\d){6}"

_LETTER = "A-Za-z0-9À-ɏЀ-ӿ"
_EMAIL = re.compile(
    rf"(?<![{_LETTER}_.%+-])\.*+[{_LETTER}_][{_LETTER}_.%+'-]{{0,80}}(?:@|%40)"
    rf"(?:[{_LETTER}-]+\.)+(?P<top>[A-Za-z]{{2,}}|рф)(?![A-Za-z0-9_(])"
)
# As in logo@2x.png and x@w.shape.
_NO_DOMAINS = [
    "png",
    "jpg",
    "jpeg",
    "gif",
    "svg",
    "webp",
    "js",
    "ts",
    "css",
    "json",
    "html",
    "txt",
    "weight",
    "shape",
]
_GAP = r"[ .\-\xa0\u2010-\u2013]"
_NUMBER = re.compile(
    r"(?<![A-Za-z0-9_+])(?<![A-Za-z/]/)(?<!\d[.,:-])(?:\+ ?|\(\+?)?"
    rf"\d++(?:(?:{_GAP}?[()]{_GAP}?|{_GAP})\d++){{0,9}}"
)
_CARD = re.compile(
    r"(?<![A-Za-z0-9_])(?<!\d[.,-])"
    r"(?:\d{4}([ \xa0-])(?:\d{4}\1\d{4}\1\d{4}|\d{6}\1\d{4,5})|\d{13,19})"
    r"(?![A-Za-z0-9_]|[.,-]\d)"
)
# Visa, Mastercard, Mir, American Express, Diners Club, JCB, Discover and UnionPay.
_CARD_PREFIX = re.compile(r"(?:4\d|5[1-5]|2[2-7]|35|6[0245])\d{14}|3[47]\d{13}|3[068]\d{12}")
_NORTH_AMERICAN = re.compile(r"(?:1[ .-]?)?(?:\(\d{3}\) ?\d{3}[ .-]|\d{3}([.-])\d{3}\1)\d{4}")
_DATE = re.compile(r"\d{4}([-./])\d\d?\1\d\d?\b|\d\d?([-./])\d\d?\2(?:\d{4}|\d\d)(?![-./]?\d)")
_IP_ADDRESS_OR_DECIMAL = re.compile(r"\d+\.\d+|\d{1,3}(?:\.\d{1,3}){3}")
# The countries whose numbers are known without their country code, by how they are grouped.
_REGIONS = ("US", "GB", "RU", "KR", "CN", "DE", "FR", "JP", "AU", "BR", "IN", "UA")
_FILLER = (
    r"(?:[\s:：#№.=\"'()_-]|number|num|no|nr|id|code|is|was|me|us|at|on|to|back|номер\w*|по|на|мне|번호"
    r"|[은는이가]|号码?|是|为)*$"
)
_SAYS_PHONE = re.compile(
    r"(?:phone|\btel|mobile|\bcell|\bcall|\bfax|whatsapp|\btext|\breach|\bcontact|\bmy number"
    rf"|\bтел|телефон\w*|звонит\w*|мой номер|전화|연락처|휴대폰|핸드폰|电话|手机|電話){_FILLER}",
    re.I,
)
_SAYS_CARD = re.compile(rf"(?:card|visa|amex|карт\w+|카드|卡){_FILLER}", re.I)
_SAYS_OTHER = re.compile(
    r"(?:order|invoice|tracking|ticket|\bref|reference|serial|\bsku|\bisbn|\bimei|\bcase|version"
    rf"|\bpart|заказ\w*|трек|накладн\w+|주문|송장|订单|单号|[#№]){_FILLER}",
    re.I,
)
_OPERATOR_BEFORE = re.compile(r"(?:[=*×÷^$€£]|[\d)] ?[+-]) ?$")
_OPERATOR_AFTER = re.compile(r" ?[=*×÷^%]|\+\d| \+ \d|[A-Za-z_]|[,:]\d")
_CONTEXT_CHARS = 40
_POSSIBLE = phonenumbers.ValidationResult.IS_POSSIBLE


def _before(match: re.Match[str], key: str) -> str:
    start = max(match.start() - _CONTEXT_CHARS, 0)
    return f"{key} {match.string[start : match.start()]}"


def _email(match: re.Match[str], key: str) -> str:
    is_remote = match[0].startswith("git@") or re.match(
        r":[~/\w]+/", match.string[match.end() :][:80]
    )
    if is_remote or match["top"].lower() in _NO_DOMAINS:
        return match[0]
    return "." * (len(match[0]) - len(match[0].lstrip("."))) + "[email]"


def _card(match: re.Match[str], key: str) -> str:
    digits, before = re.sub(r"\D", "", match[0]), _before(match, key)
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    passes_luhn = (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
    looks_so = passes_luhn and _CARD_PREFIX.fullmatch(digits) and not _SAYS_OTHER.search(before)
    is_card = _SAYS_CARD.search(before) or (
        looks_so and not _is_in_a_sum(match, match.end(), before)
    )
    return "[card]" if is_card else match[0]


def _is_in_a_sum(match: re.Match[str], end: int, before: str) -> bool:
    return bool(_OPERATOR_BEFORE.search(before) or _OPERATOR_AFTER.match(match.string, end))


def _phones(match: re.Match[str], key: str) -> str:
    """A run of digits may hold several numbers with spaces between, or a number and a date."""
    if len(match[0]) < 7:
        return match[0]
    words, before, at = match[0].split(" "), _before(match, key), 0
    while at < len(words):
        for end in range(len(words), at, -1):
            number, ahead = " ".join(words[at:end]), before + " ".join([*words[:at], ""])
            is_last = end == len(words)
            is_term = _OPERATOR_BEFORE.search(ahead) or (
                is_last and _OPERATOR_AFTER.match(match.string, match.end())
            )
            if _is_phone(number, ahead, bool(is_term), is_whole=is_last and not at):
                words[at:end] = ["(" * (number[0] == "(" and ")" not in number) + "[phone]"]
                break
        at += 1
    return " ".join(words)


def _is_phone(text: str, before: str, is_term: bool, is_whole: bool) -> bool:
    """`is_term` says that an operator stands beside it, and `is_whole` that no number does."""
    text = re.sub("[\u2010-\u2013]", "-", text.replace("\xa0", " "))
    text = text if ")" in text else text.lstrip("(")
    digits = re.sub(r"\D", "", text)
    if not 7 <= len(digits) <= 15 or _DATE.match(text) or _IP_ADDRESS_OR_DECIMAL.fullmatch(text):
        return False
    if is_whole and _SAYS_PHONE.search(before):
        return True
    if "+" in text:
        number = _parsed(text, None)
        if not number or is_term or re.search(r"\d $", before):
            return _is_valid(number) and not is_term
        return phonenumbers.is_possible_number_with_reason(number) == _POSSIBLE
    if is_term or _SAYS_OTHER.search(before):
        return False
    if _NORTH_AMERICAN.fullmatch(text):
        return True
    return len(digits) > 8 and not text.isdigit() and any(_is_written_so(text, r) for r in _REGIONS)


def _parsed(text: str, region: str | None) -> phonenumbers.PhoneNumber | None:
    try:
        return phonenumbers.parse(text, region)
    except phonenumbers.NumberParseException:
        return None


def _is_valid(number: phonenumbers.PhoneNumber | None) -> bool:
    return bool(number and phonenumbers.is_valid_number(number))


def _is_written_so(text: str, region: str) -> bool:
    """Whether it is a number of this region, in the groups that the region writes it in."""
    if not (number := _parsed(text, region)) or not _is_valid(number):
        return False
    usual = phonenumbers.format_number(number, phonenumbers.PhoneNumberFormat.NATIONAL)
    groups, usual_groups = re.findall(r"\d+", text), re.findall(r"\d+", usual)
    is_trunk_call = groups[0] == "8" or text.lstrip("(").startswith("0")
    return groups == usual_groups or (
        is_trunk_call
        and groups[:2] == usual_groups[:2]
        and "".join(groups) == "".join(usual_groups)
    )


# Cards come before phones, which would take a part of one.
_KINDS: dict[str, tuple[re.Pattern[str], Callable[[re.Match[str], str], str]]] = {
    "email": (_EMAIL, _email),
    "card": (_CARD, _card),
    "phone": (_NUMBER, _phones),
}


def redacted(text: str, kinds: tuple[str, ...], key: str = "") -> tuple[str, list[str]]:
    """The text, and the kinds that were found in it. `key` is the JSON key that it stands under."""
    found: list[str] = []
    for kind, (pattern, replace) in _KINDS.items():
        if kind in kinds and (kind != "email" or "@" in text or "%40" in text):
            new = pattern.sub(lambda match: replace(match, key), text)  # noqa: B023 (used at once)
            text, found = new, found + [kind] * (new != text)
    return text, found
