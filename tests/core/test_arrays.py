import sys

from dataprep.core.arrays import Strings


def test_stripping_is_pythons_for_every_character():
    codes = (code for code in range(sys.maxunicode + 1) if not 0xD800 <= code < 0xE000)
    texts = [f"{char}a{char}" for char in map(chr, codes)]
    assert Strings.of(texts).stripped().decoded == [text.strip() for text in texts]
