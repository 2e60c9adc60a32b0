"""Whether digits have the form of a phone number."""

import re

import phonenumbers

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
