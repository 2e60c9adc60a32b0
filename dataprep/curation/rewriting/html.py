"""The text of a message that is HTML. A parser would ruin `List<String>` and `a<b`, so it gets
only text that has real tags, and with every other `<` escaped."""

import html
import html.entities
import re
from collections.abc import Callable, Iterator
from itertools import count
from typing import Any

from selectolax.lexbor import LexborHTMLParser

from dataprep.curation.rewriting.texts import CODE

# What a text must hold for anything to change, in RE2's syntax.
SIGN = r"(?i:</[a-z]|<(?:br|hr|img|p|div)\b)|&#?\w+;"

# Marks from the characters that Unicode sets aside for such use: where a line or a paragraph must
# end, after a list's bullet, and around the number of a piece of code that is put back in the end.
_LINE, _PARAGRAPH, _BULLET, _SAVED = "\ufdd0\ufdd1\ufdd2\ufdd3"
# What stands around each kind of block.
_BLOCKS = {
    **dict.fromkeys(
        [
            "p",
            "h1",
            "h2",
            "h3",
            "h4",
            "h5",
            "h6",
            "ul",
            "ol",
            "dl",
            "table",
            "blockquote",
            "pre",
            "hr",
        ],
        _PARAGRAPH,
    ),
    **dict.fromkeys(
        [
            "div",
            "li",
            "dt",
            "dd",
            "tr",
            "section",
            "article",
            "header",
            "footer",
            "address",
            "center",
        ],
        _LINE,
    ),
    **dict.fromkeys(("td", "th"), " "),
}
_UNSEEN = ["head", "title", "style", "script"]
_OTHERS = (
    "html body meta link a b i u s em strong span font small big sub sup code tt br img "
    "tbody thead tfoot col colgroup caption mark del ins strike abbr wbr figure figcaption o:p"
)
_NAMES = "|".join([*_BLOCKS, *_UNSEEN, *_OTHERS.split()])
# An attribute needs a value, or "a<b and c>d" would hold a tag.
_ATTRIBUTE = r"""\s+(?:[\w:-]+\s*=\s*(?:"[^"]*"|'[^']*'|[^\s"'<>]+)|nowrap|download|hidden)"""
_TAG = re.compile(rf"<(/?)({_NAMES})(?:{_ATTRIBUTE})*+\s*/?>", re.I)
_MARKUP = re.compile(rf"{_TAG.pattern}|<!--.*?-->|<!doctype[^>]*>|<\?xml[^>]*>", re.I | re.S)
_SAVED_MARK = re.compile(rf"{_SAVED}(\d+){_SAVED}")
_ENTITY = re.compile(r"&(?:#\d+|#[xX][\da-fA-F]+|\w+);")
_NAMED_AS_A_TAG = re.compile(r"\s*(?:tags?|elements?|тег\w*|태그|标签)\b", re.I)


def without_html(text: str) -> tuple[str, str]:
    """The text, and the tags and entities that it had."""
    if "<" not in text and "&" not in text:
        return text, ""
    saved: list[str] = []

    def save(code: str) -> str:
        saved.append(restored(code))
        return f"{_SAVED}{len(saved) - 1}{_SAVED}"

    # Code that was typed into an HTML editor has its own tags and entities.
    is_page = bool(re.match(r"\s*<(p|div|html|body|!doctype)\b", text, re.I))

    def restored(marked: str) -> str:
        return _SAVED_MARK.sub(lambda mark: "".join(saved[int(mark[1]) :][:1]), marked)

    bare = text if is_page else CODE.sub(lambda code: save(code[0]), text)
    if tags := _real_tags(bare):
        pieces = _pieces(
            LexborHTMLParser(_escaped(bare, tags)).body, tags.isdisjoint([*_BLOCKS, "br"]), save
        )
        plain, found = _laid_out("".join(pieces)), [f"<{tag}>" for tag in sorted(tags)]
    else:
        plain = _ENTITY.sub(lambda entity: _decoded(entity[0]), bare)
        found = ["entities"] * (plain != bare)
    return (restored(plain), " ".join(found)) if found else (text, "")


def _decoded(entity: str) -> str:
    """`html.unescape` alone would find "&not" in "&notes;"."""
    is_known = entity[1] == "#" or entity[1:] in html.entities.html5
    return html.unescape(entity).replace("\xa0", " ") if is_known else entity


def _real_tags(text: str) -> set[str]:
    """The names of the tags, if the text is HTML: it closes one that it opened around some text,
    or has one that is never closed, such as <br>."""
    opened: dict[str, int] = {}
    closed, is_html = set(), False
    for tag in _TAG.finditer(text):
        name = tag[2].lower()
        if tag[1]:
            closed.add(name)
            is_html |= opened.get(name, tag.start()) < tag.start() or tag.end() == len(text)
        elif not _NAMED_AS_A_TAG.match(text, tag.end()):
            opened.setdefault(name, tag.end())
            is_html |= name in ("br", "hr", "img") or (name in ("p", "div") and not tag.start())
    # An unclosed single letter is a type's parameter, as in Box<B>.
    names = closed | {name for name in opened if len(name) > 1 or name == "p"}
    return names if is_html and opened else set()


def _escaped(text: str, tags: set[str]) -> str:
    def escape(match: re.Match[str]) -> str:
        is_markup = match[0].startswith(("<!", "<?")) or (match[2] or "").lower() in tags
        return match[0] if is_markup else html.escape(match[0], quote=False)

    # In a link, "&copy=1" is no entity.
    return re.sub(rf"{_MARKUP.pattern}|<|&(?!#?\w+;)", escape, text, flags=re.I | re.S)


def _pieces(body: Any, keeps_lines: bool, save: Callable[[str], str]) -> Iterator[str]:
    """With `keeps_lines`, the text is plain but for a few marks, and its line ends are meant."""
    waiting: list[Any] = [body] if body else []
    while waiting:  # not by recursion, since unclosed tags nest without limit
        node = waiting.pop()
        if isinstance(node, str):
            yield node
        elif node.tag == "-text":
            text = node.text().replace("\xa0", " ")
            yield save(text) if keeps_lines else re.sub(r"[ \t\r\n]+", " ", text)
        elif node.tag == "br":
            yield "\n"
        elif node.tag not in (*_UNSEEN, "-comment"):
            edge, inside = _BLOCKS.get(node.tag, ""), list(node.iter(include_text=True))
            if node.tag == "pre":
                for line_end in node.css("br"):
                    line_end.replace_with("\n")
                inside = [save(node.text().strip("\n"))]
            elif node.tag == "blockquote":  # in mail's form, so that --clean quotes finds it
                lines = filter(None, map(str.strip, node.text(separator="\n").split("\n")))
                inside = ["\n".join(f"> {line}" for line in lines)]
            elif node.tag in ("ul", "ol"):
                inside = list(_with_bullets(inside, is_numbered=node.tag == "ol"))
            waiting += [edge, *reversed(inside), edge]


def _with_bullets(nodes: list[Any], is_numbered: bool) -> Iterator[Any]:
    numbers = count(1)
    for node in nodes:
        if node.tag == "li" and node.text().strip():
            yield f"{_LINE}{f'{next(numbers)}.' if is_numbered else '-'}{_BULLET}"
        yield node


def _laid_out(text: str) -> str:
    def line_ends(run: re.Match[str]) -> str:
        is_gap = _PARAGRAPH in run[0] or run[0].count("\n") > 1 or _is_empty_line(run[0])
        return "\n\n" if is_gap else "\n"

    ends = f"\n{_LINE}{_PARAGRAPH}"
    text = re.sub(f"{_BULLET}[{ends} ]*", " ", text)
    return re.sub(f" ?[{ends}][{ends} ]*", line_ends, re.sub(" +", " ", text)).strip()


def _is_empty_line(marks: str) -> bool:
    """Mail programs write one as <div><br></div>."""
    return f"{_LINE}\n" in marks.replace(" ", "")
