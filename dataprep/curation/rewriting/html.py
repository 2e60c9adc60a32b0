"""The text of a message that is HTML, with its paragraphs, lists and code."""

import html
import html.entities
import re
from collections.abc import Iterator
from itertools import count
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from dataprep.curation.rewriting import html_tags
from dataprep.curation.rewriting.html_tags import LINES, PARAGRAPHS
from dataprep.curation.rewriting.texts import CODE

# What a text must hold for anything to change, in RE2's syntax.
SIGN = r"(?i:</[a-z]|<(?:br|hr|img|p|div)\b)|&#?\w+;"

# Marks from the characters that Unicode sets aside for such use: where a line or a paragraph must
# end, after a list's bullet, and around the number of a text that is put back in the end.
_LINE, _PARAGRAPH, _BULLET, _SAVED = "\ufdd0\ufdd1\ufdd2\ufdd3"
# What stands before and after an element. "103" and "$20 $10" would lose a power and a strike.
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


def without_html(text: str) -> tuple[str, str]:
    """The text, and the tags and entities that it had."""
    if "<" not in text and "&" not in text:
        return text, ""
    reader = _Reader(html_tags.is_page(text))
    bare = CODE.sub(reader.with_code_saved, text)
    if tags := html_tags.real_tags(bare):
        bare = bare if reader.is_page else _LINE_ENDS_AT_A_BREAK.sub(r"\1", bare)
        plain = reader.text_of(LexborHTMLParser(html_tags.escaped(bare, tags)).body)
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
