"""What the ledger records of a row's text, whatever the tokenizer."""

from dataclasses import dataclass

import numpy as np

from dataprep.core.arrays import Strings
from dataprep.core.conversation import is_context, written_beside_the_text
from dataprep.core.ragged import Ints, Mask
from dataprep.core.rows import ASSISTANT, TEXT, Rows

# How UTF-8's continuation bytes look when read as cp1252, and as cp1251.
_WESTERN_TAIL = r"[\x{80}-\x{BF}ŒœŠšŸŽžƒˆ˜–—‘’‚“”„†‡•…‰‹›€™]"
_CYRILLIC_TAIL = "[Ђ-ЏЁё-џҐґ‚„…†‡€‰‹›‘’“”•™°±µ¶·№»]"
_MOJIBAKE = "|".join(
    (
        rf"Ã[\x{{A1}}-\x{{BF}}]|â€{_WESTERN_TAIL}|\x{{FFFD}}",
        rf"(?:[ÐÑ]{_WESTERN_TAIL}){{2}}|(?:[à-í]{_WESTERN_TAIL}{{2}}){{2}}",
        rf"(?:[РС]{_CYRILLIC_TAIL}){{3}}",
        "[À-ÖØ-öø-ÿ]{6}",  # cp1251 read as cp1252
    )
)


@dataclass(frozen=True)
class RowStats:
    """Each field has an entry for every row of a chunk."""

    answer_chars: Ints
    answer_bytes: Ints
    has_mojibake: Mask

    @classmethod
    def of(cls, rows: Rows) -> "RowStats":
        turns = rows.turns
        is_answer = np.isin(turns.roles.values, (ASSISTANT, TEXT))
        chars, sizes = turns.texts.char_counts * is_answer, turns.texts.byte_counts * is_answer
        # They are compared with the trained tokens, which include reasoning and calls.
        messages, fields = rows.other_fields
        written = Strings.of(list(map(written_beside_the_text, fields)))
        chars[messages] += written.char_counts
        sizes[messages] += written.byte_counts
        context = [index for index, one in zip(messages, fields, strict=True) if is_context(one)]
        chars[context] = sizes[context] = 0
        chars, sizes = turns.sum_by_row(chars), turns.sum_by_row(sizes)
        return cls(chars, sizes, has_mojibake=turns.sum_by_row(_is_garbled(turns.texts)) > 0)


def _is_garbled(texts: Strings) -> Mask:
    """Which texts hold mojibake. The pattern is slow, so it runs only on those that could match:
    they have the first byte of À to ÿ or of U+FFFD, or two of Р and С one character apart."""
    data = texts.data
    needed = (data == 0xC3) | (data == 0xEF)
    capital = (data[:-1] == 0xD0) & ((data[1:] == 0xA0) | (data[1:] == 0xA1))
    needed[:-6] |= capital[:-5] & (capital[4:-1] | capital[5:])
    garbled = texts.holds_byte(needed)
    garbled[garbled] = texts.take(np.flatnonzero(garbled)).matches(_MOJIBAKE)
    return garbled
