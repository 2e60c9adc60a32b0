"""Running text is never taken for a table."""

from pathlib import Path

import pytest

from dataprep import DataprepError
from tests.helpers import read, read_texts

PROSE = "# Pool\n\nIt opens at nine, and closes at five.\nTowels, too, are there.\n \n\nThe end"


@pytest.mark.parametrize("name", ["notes.txt", "notes.MD"])
@pytest.mark.parametrize(
    "text",
    [
        PROSE,
        "Hello, world\nGoodbye, moon\n",
        "One line.",
        "\tIndented.\n\tAgain.\n",
        "泳池九点开,五点关。\n毛巾有,请自取。\n",
        "| q | a |\n|---|---|\n| hi | ho |\n",
    ],
)
def test_it_is_refused_with_the_way_to_read_it(name, text):
    Path(name).write_text(text)
    with pytest.raises(DataprepError, match=r"looks like prose.*--prose paragraph"):
        read(name)


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_what_makes_a_row(line_end):
    Path("notes.md").write_bytes(PROSE.replace("\n", line_end).encode("utf-8-sig"))
    lines = [line for line in PROSE.split("\n") if line.strip()]
    paragraphs = [lines[0], "\n".join(lines[1:3]), lines[3]]
    for unit, expected in {"line": lines, "paragraph": paragraphs, "file": [PROSE]}.items():
        assert read_texts(".", prose=unit) == ([(text,) for text in expected], [])


def test_a_row_over_the_limit_is_set_aside():
    Path("notes.txt").write_text("One.\n\n" + "word " * 2**19 + "\nmore\n\nTwo.\n")
    texts, [(line, _)] = read_texts("notes.txt", prose="paragraph", max_row_mib=0.001)
    assert (texts, line) == ([("One.",), ("Two.",)], 3)


@pytest.mark.parametrize(
    "text",
    ["q, a\nHi?, Ho.\n", "x\ty\nHi?\tHo.\n", "x | y\nHi? | Ho.\n", '{"q": "Hi?", "a": "Ho."}'],
)
def test_data_in_a_text_file_is_still_data(text):
    Path("data.txt").write_text(text)
    assert read_texts("data.txt") == ([("Hi?", "Ho.")], [])
