"""Tell HTML from text that only has angle brackets. A parser would ruin `List<String>` and `a<b`,
so it gets only text that has real tags, and with every other `<` escaped."""

import html
import re
from collections import Counter

PARAGRAPHS = "p|h1|h2|h3|h4|h5|h6|ul|ol|dl|table|blockquote|pre|hr"
LINES = "div|li|dt|dd|tr|section|article|header|footer|address|center|main|nav"
_OTHERS = (
    "html|head|body|meta|link|style|script|a|b|i|u|s|em|strong|span|font|small|big|sub|sup|code|tt"
    "|br|img|td|th|tbody|thead|tfoot|col|colgroup|caption|mark|del|ins|strike|abbr|wbr|figure"
    "|figcaption|o:p|kbd"
)
# Other kinds of XML have these too.
_ONLY_IN_A_PAGE = ("title", "time", "label", "button", "form", "input", "cite", "q")
_NAMES = "|".join([PARAGRAPHS, LINES, _OTHERS, *_ONLY_IN_A_PAGE])
# Only a few attributes may lack a value, or "a<b and c>d" would hold a tag.
_ATTRIBUTE = (
    r"""\s+(?:[\w:-]+\s*=\s*(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+)"""
    r"|nowrap|download|hidden|alt|border|disabled|checked|data-[\w-]+)"
)
_TAG = re.compile(rf"<(/?)({_NAMES})(?:{_ATTRIBUTE})*+\s*/?>", re.I)
_TO_ESCAPE = re.compile(
    rf"{_TAG.pattern}|<!--(?:(?!<!--).)*?-->|<(?:!doctype|\?xml|!\[(?:end)?if)[^<>]*>"
    r"|<|&(?!#?\w+;)",  # in a link, "&copy=1" is no entity
    re.I | re.S,
)
_PAGE = re.compile(rf"\s*<(?:{PARAGRAPHS}|{LINES}|html|body|meta|!doctype)\b", re.I)
_NAMED_AFTER = re.compile(r"\s*(?:tags?|elements?|тег\w*|태그|标签)\b", re.I)
_NAMED_BEFORE = re.compile(r"\b(?:use|using|an?|the|add|insert|тег\w*) $", re.I)
# The parser's time grows with the square of the depth, so deeper elements stand side by side.
_MOST_NESTED = 100
# These hold no other element, or the next of their kind ends them. <dd> may nest in <li>.
_NEVER_NESTED = {
    *("br", "hr", "img", "wbr", "col", "meta", "link", "input", "style", "script", "title", "head"),
    *("p", "li", "tr", "td", "th", "tbody", "thead", "tfoot", "colgroup", "caption"),
}
_BLOCKS = {*PARAGRAPHS.split("|"), *LINES.split("|")}


def is_page(text: str) -> bool:
    """Whether all of a text is HTML, so that its own line ends mean nothing."""
    return bool(_PAGE.match(text))


def real_tags(text: str) -> set[str]:
    """The names of the tags, if the text is HTML: it closes one that it opened around some text,
    or has one that is never closed, such as <br>."""
    opened: dict[str, int] = {}
    closed, is_html, is_whole = set(), False, is_page(text)
    for tag in _TAG.finditer(text):
        name = tag[2].lower()
        if name in _ONLY_IN_A_PAGE and not is_whole:
            continue
        if tag[1]:
            closed.add(name)
            is_html |= opened.get(name, tag.start()) < tag.start() or tag.end() == len(text)
        elif not _NAMED_AFTER.match(text, tag.end()):
            opened.setdefault(name, tag.end())
            is_html = is_html or (name in ("p", "div") and not tag.start()) or _is_meant_alone(tag)
    # An unclosed single letter is a type's parameter, as in Box<B>.
    names = closed | {name for name in opened if len(name) > 1 or name == "p"}
    return names if is_html and opened else set()


def _is_meant_alone(tag: re.Match[str]) -> bool:
    """Not where a sentence names it, nor in a Markdown table, whose cells have no other break."""
    line = tag.string[max(tag.start() - 500, 0) : tag.start()].rpartition("\n")[2]
    is_named = _NAMED_BEFORE.search(line[-12:])
    return tag[2].lower() in ("br", "hr", "img") and not is_named and not line.startswith("|")


def escaped(text: str, tags: set[str]) -> str:
    """The text for the parser: with no markup but these tags, and those not nested too deeply."""
    depths = Counter[str]()

    def escape(match: re.Match[str]) -> str:
        name = (match[2] or "").lower()
        if name not in tags:
            is_markup = match[0].startswith(("<!", "<?"))
            return match[0] if is_markup else html.escape(match[0], quote=False)
        if name in _NEVER_NESTED:
            return match[0]
        if match[1]:
            is_too_deep = depths[name] > _MOST_NESTED
            depths[name] = max(depths[name] - 1, 0)
        else:
            depths[name] += 1
            is_too_deep = depths[name] > _MOST_NESTED
        if not is_too_deep:
            return match[0]
        return f"<{name}></{name}>" if name in _BLOCKS else ""  # an empty block still ends a line

    return _TO_ESCAPE.sub(escape, text)
