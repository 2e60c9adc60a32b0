import random
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepWarning
from tests.helpers import converted, dialog, write_csv

ALPHABETS = {
    "English": "abcdefghijklmnopqrstuvwxyz",
    "Russian": "абвгдежзиклмнопрстуфхцчшыэюя",
    "Korean": "".join(map(chr, range(0xAC00, 0xAD00))),
    "Chinese": "".join(map(chr, range(0x4E00, 0x4F00))),
}


def writer(language="English", seed=0):
    """Gives a function that writes so many words."""
    generator, gap = random.Random(seed), "" if language == "Chinese" else " "
    sizes = (1, 3) if language in ("Korean", "Chinese") else (2, 8)
    words = [
        "".join(generator.choices(ALPHABETS[language], k=generator.randint(*sizes)))
        for _ in range(2000)
    ]
    return lambda count: gap.join(generator.choices(words, k=count))


@pytest.mark.parametrize("language", ALPHABETS)
def test_copies_go_and_the_ledger_names_their_originals(language, build, small_chunks):
    write = writer(language)
    pairs = [(write(30), write(60)) for _ in range(60)]
    changes = [
        lambda q, a: (q.upper(), a),
        lambda q, a: (q.replace(" ", " \u00a0"), f"{a[:50]}\n\n{a[50:]}"),
        lambda q, a: (f"Hello there! {q}", a),
        lambda q, a: (q, a[:40] + write(1) + a[45:]),
    ]
    copies = [changes[row % 4](*pair) for row, pair in enumerate(pairs[:40])]
    files = [write_csv(Path(name), part) for name, part in (("a.csv", pairs), ("b.csv", copies))]
    data = build(files, near_duplicates=True)
    lines = [row["line"] for row in dataprep.show(data.path, count=99)]
    assert lines == list(range(2, 62))
    assert [row["reason"] for row in dataprep.show(data.path, reason="NEAR-dup")] == [
        f"a near-duplicate of an earlier row (see a.csv, line {line})" for line in lines[:40]
    ]


def test_a_shared_system_prompt_or_document_makes_no_duplicates():
    write = writer()
    shared = write(600)
    rows = [{"messages": dialog(write(8), write(12), system=shared)} for _ in range(200)]
    rows += [{"messages": dialog(f"{shared} {write(8)}", write(12))} for _ in range(200)]
    rows += [{"messages": dialog(str(n), str(n * n))} for n in range(200)]
    assert len(converted(rows, near_duplicates=True)) == 600


def test_a_short_row_repeats_only_its_equals():
    rows = [{"q": f"{a} + {b}", "a": str(a + b)} for a in range(60) for b in range(60)]
    assert len(converted([*rows, {"q": "1+2", "a": "3"}], near_duplicates=True)) == len(rows)


def test_one_huge_group_gets_a_warning():
    write = writer()
    instructions = write(400)
    rows = [{"q": f"{instructions} {write(5)}", "a": "yes"} for _ in range(50)]
    with pytest.warns(DataprepWarning, match="drops 49 rows as copies of list, row 1"):
        converted(rows, near_duplicates=True)


def test_rows_that_differ_in_their_calls_or_reasoning_are_not_duplicates():
    write = writer()

    def answered(**fields):
        return {"messages": [*dialog("Go on."), {"role": "assistant", "content": "Yes", **fields}]}

    rows = [answered(reasoning_content=write(40)) for _ in range(20)]
    rows += [answered(tool_calls=[{"name": "f", "arguments": {"a": write(40)}}]) for _ in range(20)]
    assert len(converted(rows * 2, near_duplicates=True)) == 40


def test_similarity_sets_how_much_may_differ():
    write = writer()
    starts = [(write(20), write(70)) for _ in range(30)]
    rows = [{"q": q, "a": f"{a} {write(20)}"} for q, a in starts * 2]  # two thirds alike
    assert len(converted(rows, near_duplicates=True)) >= 59
    assert len(converted(rows, near_duplicates=True, similarity=0.5)) == 30


def test_a_row_that_is_only_like_a_dropped_one_stays(build):
    words = writer()(400).split()
    pairs = [("Go on.", " ".join(words[start : start + 100])) for start in range(0, 300, 4)]
    data = build(pairs * 2, near_duplicates=True)
    kept = [row["line"] for row in dataprep.show(data.path, count=999)]
    assert 12 < len(kept) < 40 and max(kept) <= 75
    for row in dataprep.show(data.path, dropped=True):
        original = int(row["reason"].removesuffix(")").rpartition(" ")[2])
        assert original in kept
        assert abs((row["line"] - 1) % 75 + 1 - original) <= 8


def test_system_messages_that_differ_keep_rows_apart():
    write = writer()
    rows = [{"messages": dialog("Is it kind?", "Yes", system=write(100))} for _ in range(20)]
    without = {"messages": dialog("Is it kind?", "Yes")}
    assert converted([*rows, *rows, without], near_duplicates=True) == rows


def test_a_row_that_is_filtered_out_is_no_original():
    rows = [{"q": "Where is my order?", "a": "On its way.", "score": score} for score in (1, 5, 5)]
    assert len(converted(rows, where="score > 1", near_duplicates=True)) == 1
