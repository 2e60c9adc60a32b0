"""Turn a message that is HTML into text, with its paragraphs, lists and code.

A parser would ruin `List<String>` and `a<b`. So the parser gets only text that has real tags, and
with every other `<` escaped.
"""

import html
import html.entities
import re
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from dataprep.curation.rewriting.texts import CODE

PARAGRAPHS = "p|h1|h2|h3|h4|h5|h6|ul|ol|dl|table|blockquote|pre|hr"
LINES = "div|li|dt|dd|tr|section|article|header|footer|address|center|main|nav"
_OTHERS = (
    "html|head|body|meta|link|style|script|a|b|i|u|s|em|strong|span|font|small|big|sub|sup|code|tt"
    "|br|img|td|th|tbody|thead|tfoot|col|colgroup|caption|mark|del|ins|strike|abbr|wbr|figure"
    "|figcaption|o:p|kbd"
)
# Tags that other kinds of XML have too.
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
# Tags that hold no element, or that the next tag of their kind closes. <dd> may nest in <li>.
_NEVER_NESTED = {
    *("br", "hr", "img", "wbr", "col", "meta", "link", "input", "style", "script", "title", "head"),
    *("p", "li", "tr", "td", "th", "tbody", "thead", "tfoot", "colgroup", "caption"),
}
_BLOCKS = {*PARAGRAPHS.split("|"), *LINES.split("|")}

# An RE2 pattern that matches every text that this cleaner changes.
SIGN = r"(?i:</[a-z]|<(?:br|hr|img|p|div)\b)|&#?\w+;"

# Marks from the characters that Unicode sets aside for such use: where a line or a paragraph must
# end, after a list's bullet, and around the number of a text that is put back in the end.
_LINE, _PARAGRAPH, _BULLET, _SAVED = "\ufdd0\ufdd1\ufdd2\ufdd3"
# The text put around an element. Without it, 10<sup>3</sup> would read "103".
_EDGES = {
    **dict.fromkeys(PARAGRAPHS.split("|"), (_PARAGRAPH, _PARAGRAPH)),
    **dict.fromkeys(LINES.split("|"), (_LINE, _LINE)),
    **dict.fromkeys(("td", "th"), (" ", " ")),
    **dict.fromkeys(("s", "del", "strike"), ("~~", "~~")),
    "br": ("\n", ""),
}
_UNSEEN = ("head", "title", "style", "script", "-comment")
_BREAK = rf"</?(?:br|{PARAGRAPHS}|{LINES}|td|th|tbody|thead)\b[^<>]*>"
_LINE_ENDS_AT_A_BREAK = re.compile(rf"\n?({_BREAK})\n?", re.I)
_SAVED_MARK = re.compile(rf"{_SAVED}(\d{{1,9}}){_SAVED}")
# After "= ", an ampersand takes an address, as in: int *p = &para;
_ENTITY = re.compile(r"&(?:#\d+|#[xX][\da-fA-F]+|quot|lt|amp|(?<!= &)\w+);")


def is_page(text: str) -> bool:
    """Whether all of a text is HTML, so that its own line ends mean nothing."""
    return bool(_PAGE.match(text))


def real_tags(text: str) -> set[str]:
    """The names of a text's tags, or none unless the text is HTML. HTML has a pair of tags around
    some text, or a tag that needs no closing, such as <br>."""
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


def without_html(text: str) -> tuple[str, str]:
    """The text, and the tags and entities that it had."""
    if "<" not in text and "&" not in text:
        return text, ""
    reader = _Reader(is_page(text))
    bare = CODE.sub(reader.with_code_saved, text)
    if tags := real_tags(bare):
        bare = bare if reader.is_page else _LINE_ENDS_AT_A_BREAK.sub(r"\1", bare)
        plain = reader.text_of(LexborHTMLParser(escaped(bare, tags)).body)
        return reader.restored(plain), " ".join(f"<{tag}>" for tag in sorted(tags))
    plain = _ENTITY.sub(lambda entity: _decoded(entity[0]), bare)
    return (text, "") if plain == bare else (reader.restored(plain), "entities")


def _decoded(entity: str) -> str:
    """`html.unescape` alone would find "&not" in "&notes;"."""
    is_known = entity[1] == "#" or entity[1:] in html.entities.html5
    return html.unescape(entity).replace("\xa0", " ") if is_known else entity


class _Reader:
    """Reads one message. In one that is no page, the line ends and the indentation are meant."""

    def __init__(self, is_page: bool) -> None:
        self.is_page, self._saved = is_page, list[str]()

    def _save(self, text: str) -> str:
        self._saved.append(self.restored(text))
        return f"{_SAVED}{len(self._saved) - 1}{_SAVED}"

    def restored(self, text: str) -> str:
        def saved(mark: re.Match[str]) -> str:
            index = int(mark[1])
            return self._saved[index] if index < len(self._saved) else ""

        return _SAVED_MARK.sub(saved, text)

    def with_code_saved(self, code: re.Match[str]) -> str:
        """Code that was typed into an HTML editor has that editor's tags and entities."""
        is_typed_in = not code[1] or re.search(r"<br|</p>\s*<p|</div>\s*<div", code[0])
        return code[0] if self.is_page and is_typed_in else self._save(code[0])

    def text_of(self, element: Any, is_quoted: bool = False) -> str:
        nodes = list(element.iter(include_text=True)) if element else []
        return _laid_out("".join(self._pieces(nodes[::-1], is_quoted)))

    def _pieces(self, waiting: list[Any], is_quoted: bool) -> Iterator[str]:
        while waiting:  # not by recursion, since unclosed tags nest without limit
            node = waiting.pop()
            if isinstance(node, str):
                yield node
            elif node.tag == "-text":
                text = node.text().replace("\xa0", " ")
                is_laid_out = not self.is_page and ("\n" in text or "  " in text)
                yield self._save(text) if is_laid_out else re.sub(r"[ \t\r\n]+", " ", text)
            elif node.tag not in _UNSEEN:
                before, after = _EDGES.get(node.tag, ("", ""))
                waiting += [after, *reversed(self._inside(node, is_quoted)), before]

    def _inside(self, node: Any, is_quoted: bool) -> list[Any]:
        if node.tag == "pre":
            for line_end in node.css("br"):
                line_end.replace_with("\n")
            return [self._save(node.text().strip("\n"))]
        if node.tag == "blockquote" and not is_quoted:  # in mail's form, for --clean quotes
            lines = self.restored(self.text_of(node, is_quoted=True)).split("\n")
            return [self._save("\n".join(f"> {line}" for line in lines if line))]
        nodes = list(node.iter(include_text=True))
        if node.tag in ("ul", "ol"):
            return list(_with_bullets(nodes, is_numbered=node.tag == "ol"))
        return ["^", *nodes] if node.tag == "sup" and node.text().lstrip("-").isdigit() else nodes


def _with_bullets(nodes: list[Any], is_numbered: bool) -> Iterator[Any]:
    numbers = count(1)
    for node in nodes:
        if node.tag == "li" and node.text().strip():
            yield f"{_LINE}{f'{next(numbers)}.' if is_numbered else '-'}{_BULLET}"
        yield node


def _laid_out(text: str) -> str:
    def line_ends(run: re.Match[str]) -> str:
        # Mail programs write an empty line as <div><br></div>.
        has_empty_line = run[0].count("\n") > 1 or f"{_LINE}\n" in run[0].replace(" ", "")
        return "\n\n" if _PARAGRAPH in run[0] or has_empty_line else "\n"

    ends = f"\n{_LINE}{_PARAGRAPH}"
    text = re.sub(f"{_BULLET}[{ends} ]*", " ", text)
    return re.sub(f" ?[{ends}][{ends} ]*", line_ends, re.sub(" +", " ", text)).strip()
