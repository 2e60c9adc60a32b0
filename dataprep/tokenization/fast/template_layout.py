"""What a template puts around the messages of a pattern of roles, found by rendering it once."""

import re
from dataclasses import dataclass

import numpy as np

from dataprep.core.conversation import Conversation
from dataprep.core.ragged import Ints
from dataprep.core.rows import Roles, TextFormat
from dataprep.tokenization.reference import ReferenceEncoder
from dataprep.tokenization.templates import UnusableRow
from dataprep.tokenization.vocabulary import Vocabulary

# A text with all that a template's filters might change: case, quotes, escapes, line ends, length.
_PROBE = "Mixed \"Case\" & <b>'q'</b> \\ {x}\n\n  é 한 Я\t" + "and on " * 700


@dataclass(frozen=True)
class TemplateLayout:
    """A template's rendering of one pattern of roles, with the texts left open."""

    text_format: TextFormat
    # The messages in the order that they are rendered.
    order: list[int]
    # Each message's span, and the row's width, if every text were empty.
    spans: Ints
    width: int
    # The ids that come before those of `text_format`: a BOS, or the template's own system message.
    prefix: Ints


def make_layout(
    reference: ReferenceEncoder, vocabulary: Vocabulary, roles: Roles
) -> TemplateLayout | None:
    """None where the template refuses these roles, or does more than put the texts in."""
    slots = [f"slot{index}x" for index in range(len(roles))]
    probes = [_PROBE + slot for slot in slots]
    try:
        rendered = reference.masker.locate(Conversation.of(roles, slots))
        check = reference.masker.locate(Conversation.of(roles, probes))
    except UnusableRow:
        return None
    is_once_each = all(rendered.text.count(slot) == 1 for slot in slots)
    if rendered.notes or not is_once_each or len(rendered.spans) != len(roles):
        return None
    pieces = filter(None, re.split(f"({'|'.join(slots)})", rendered.text))
    text_format = [slots.index(piece) if piece in slots else piece for piece in pieces]
    if "".join(probes[p] if isinstance(p, int) else p for p in text_format) != check.text:
        return None
    # Spans are measured in token widths, since the tokenizer may add or strip a space.
    [(ids, offsets)] = reference.guard.encode([rendered.text])
    widths = vocabulary.widths[ids]
    chars = np.array([span[:3] for span in sorted(rendered.spans, key=lambda span: span.message)])
    fixed = _fixed_opening(reference, vocabulary, rendered.text, ids, offsets, chars.min())
    if fixed:
        text_format[0], widths[:fixed] = str(text_format[0])[offsets[fixed, 0] :], 0
    ends = np.cumsum(widths)
    first = np.searchsorted(offsets[:, 1], chars[:, :1], "right")
    last = np.searchsorted(offsets[:, 0], chars[:, 1:], "left") - 1
    starts = ends[first] - widths[first] + chars[:, :1] - offsets[first, 0]
    spans = np.hstack([starts, ends[last] - (offsets[last, 1] - chars[:, 1:])])
    order = np.argsort(chars[:, 0]).tolist()
    sizes = np.array([[len(slot) for slot in slots]])
    spans -= text_before(sizes, order)[0]
    width = int(ends[-1] - sizes.sum())
    prefix = np.concatenate([reference.prefix(roles, rendered.text), ids[:fixed]])
    return TemplateLayout(text_format, order, spans, width, prefix)


def _fixed_opening(
    reference: ReferenceEncoder,
    vocabulary: Vocabulary,
    text: str,
    ids: Ints,
    offsets: Ints,
    first_message: int,
) -> int:
    """How many opening tokens are the same in every row, and so need no engine. They are those
    before the last special token that precedes the messages, since no merge crosses that token."""
    added, ahead = vocabulary.added, ids[offsets[:, 1] <= first_message].tolist()
    specials = [i for i, id_ in enumerate(ahead) if id_ in added and added[id_].special]
    count = max(specials, default=0)
    if count:
        [(rest, _)] = reference.guard.encode([text[offsets[count, 0] :]])
        return count if np.array_equal(rest, ids[count:]) else 0
    return 0


def text_before(sizes: Ints, order: list[int]) -> Ints:
    """How much message text comes before the start, stop and end of each span."""
    through = np.empty_like(sizes)
    through[:, order] = np.cumsum(sizes[:, order], axis=1)
    return np.stack([through - sizes, through, through], axis=-1)
