import warnings
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from tests.helpers import converted, dialog, write_csv, write_jsonl

PROMPTS = [
    "How many clips were sold in April and in May?",
    "Сколько стоит доставка в другой город?",
    "退货需要多少天才能到账？",
    "Work out the product of 12 and 3",
]
TEST_SETS = {
    "pairs": lambda: write_csv(Path("t.csv"), [(prompt, "a") for prompt in PROMPTS]),
    "no answers": lambda: write_csv(Path("t.csv"), [(prompt, "") for prompt in PROMPTS]),
    "one column": lambda: write_csv(Path("t.csv"), [(p,) for p in PROMPTS], ("question",)),
    "problems": lambda: write_jsonl(Path("t.jsonl"), [{"problem": p, "id": 1} for p in PROMPTS]),
    "open dialogs": lambda: write_jsonl(
        Path("t.jsonl"), [{"messages": dialog(p)} for p in PROMPTS]
    ),
    "lines": lambda: (Path("t.txt").write_text("\n".join(PROMPTS), "utf-8"), Path("t.txt"))[1],
    "records": lambda: [{"prompt": prompt} for prompt in PROMPTS],
}


@pytest.mark.parametrize("form", TEST_SETS)
def test_rows_that_hold_a_test_prompt_go(form):
    held = [
        dialog(PROMPTS[0].upper(), "a"),
        dialog(f"Solve this.\n{PROMPTS[0][:-1]}, please? Think first.", "a"),
        dialog("Hi", "Hello", PROMPTS[1].lower().replace(" ", "\n "), "a"),
        dialog(f"请问{PROMPTS[2]}谢谢", "a"),
        dialog(f"{PROMPTS[3]}.", "a"),
    ]
    others = [
        dialog("How many clips were sold in April?", "a"),
        dialog("Ask me something.", PROMPTS[0]),
        dialog(PROMPTS[0][:22], "a", PROMPTS[0][22:], "a"),
        dialog(f"{PROMPTS[3]}4", "a"),
    ]
    rows = [{"messages": messages} for messages in held + others]
    assert converted(rows, exclude=TEST_SETS[form]()) == rows[len(held) :]


def test_the_ledger_names_the_test_prompt(build):
    first = write_csv(Path("one.csv"), [("Thanks!", "a"), ("Hi", "a"), (PROMPTS[0], "a")])
    second = write_csv(Path("two.csv"), [(PROMPTS[1], "a")])
    data = build(
        [(p, "b") for p in ("Thanks!", "Thanks a lot!", *PROMPTS)], exclude=[first, second]
    )
    assert [row["reason"] for row in dataprep.show(data.path, dropped=True)] == [
        "its prompt holds one of --exclude (see one.csv, line 2)",
        "its prompt holds one of --exclude (see one.csv, line 4)",
        "its prompt holds one of --exclude (see two.csv, line 2)",
    ]


def test_a_test_prompt_is_found_in_a_row_that_was_cleaned_and_redacted():
    prompt = "<p>Please write to care@example.com about my late order.</p>"
    rows = [{"q": prompt, "a": "b"}, {"q": "c", "a": "d"}]
    assert len(converted(rows, exclude=[{"prompt": prompt}], clean="html", redact="email")) == 1


def test_a_changed_test_set_makes_the_folder_stale(build):
    pairs, path = [(prompt, "a") for prompt in PROMPTS], Path("t.txt")
    path.write_text(PROMPTS[0])
    build(pairs, exclude=path, out="out")
    path.write_text(PROMPTS[3])
    with pytest.raises(DataprepError, match="options differed"):
        build(pairs, exclude=path, out="out")


def test_a_test_set_with_no_prompts_is_refused():
    path = write_csv(Path("t.csv"), [(1, 2, 3)], ("alpha", "beta", "gamma"))
    with warnings.catch_warnings(), pytest.raises(DataprepError, match=r"--exclude.*t\.csv.*alpha"):
        converted([{"q": "a", "a": "b"}], exclude=path)


def test_an_instruction_with_no_answer_counts_with_its_input():
    task = {"instruction": "Translate this sentence to French."}
    rows = [task | {"input": text, "output": "a"} for text in ("I like the cat’s hat", "Rain")]
    kept = converted(rows, exclude=[task | {"input": "I like the cat's hat"}])
    assert [row["messages"][0]["content"][-4:] for row in kept] == ["Rain"]


def test_prompts_that_differ_in_a_few_bytes_of_one_template():
    filler = "Answer with care, and show each step of the work. " * 20

    def prompt(first, second):
        return f"{filler}Add {first}. {filler}Take away {second}"

    pairs = [(first, second) for first in range(12) for second in range(12)]
    held = [{"prompt": prompt(*pair)} for pair in pairs if sum(pair) % 2]
    rows = [{"q": f"Now: {prompt(*pair)}!", "a": str(pair)} for pair in pairs]
    kept = [row["messages"][1]["content"] for row in converted(rows, exclude=held)]
    assert kept == [str(pair) for pair in pairs if sum(pair) % 2 == 0]
