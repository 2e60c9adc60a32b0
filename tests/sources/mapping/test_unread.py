"""A column that bears on training is read as it is meant, or the input is refused."""

import json
import shutil
import subprocess
from pathlib import Path

import pyarrow.csv
import pyarrow.parquet as pq
import pytest

from dataprep import DataprepError
from tests.helpers import dialog, printed_commands, read, read_texts, write_csv, write_jsonl


@pytest.fixture(params=["csv", "jsonl", "row by row"])
def texts_of(request):
    """Reads records as a table, as JSON, or with the reader that defines the result."""

    def texts_of(records, **options):
        if request.param == "csv":
            path = write_csv("t.csv", [list(r.values()) for r in records], list(records[0]))
        else:
            path = write_jsonl(Path("t.jsonl"), records)
        return read_texts(path, keep_whitespace=request.param == "row by row", **options)

    return texts_of


@pytest.mark.parametrize("name", ["context", "Passage", "контекст"])
def test_a_question_gets_its_passage(name, texts_of):
    cells = [
        ("When?", "At nine."),
        ("Given At six. When?", "At six."),
        ("Why?", ""),
        ("How?", "[]"),
    ]
    records = [{"question": question, "answer": "a", name: text} for question, text in cells]
    prompts = ["When?\n\nAt nine.", "Given At six. When?", "Why?", "How?"]
    assert texts_of(records) == ([(prompt, "a") for prompt in prompts], [])
    assert texts_of(records, input_column="none")[0][0] == ("When?", "a")


def test_retrieved_passages_are_paragraphs_however_they_were_saved(texts_of):
    cells = [["One.", "It's two."], "['Not closed"]
    records = [{"question": "q", "answer": "a", "retrieved_contexts": cell} for cell in cells]
    prompts = ["q\n\nOne.\n\nIt's two.", "q\n\n['Not closed"]
    assert texts_of(records) == ([(prompt, "a") for prompt in prompts], [])


def test_passages_in_a_list_and_beside_an_input_or_messages():
    records = [
        {"question": "q", "contexts": ["One.", "Two."], "answer": "a"},
        {"instruction": "q", "input": "One.", "context": "Two.", "output": "a"},
        {"prompt": dialog("q\n\nOne."), "context": "Two.", "completion": "a"},
    ]
    assert read_texts(records) == ([("q\n\nOne.\n\nTwo.", "a")] * 3, [])


def test_the_instructions_of_a_response_join_its_system_message():
    thought = {"type": "reasoning", "summary": [{"type": "summary_text", "text": "Hm."}]}
    output = [thought, {"role": "assistant", "content": [{"type": "output_text", "text": "a"}]}]
    records = [
        {"instructions": "Be brief.", "input": "q", "output": output},
        {"instructions": "Be brief.", "messages": dialog("q", "a", system="Be kind.")},
    ]
    expected = [("Be brief.", "q", "a"), ("Be brief.\n\nBe kind.", "q", "a")]
    assert read_texts(records) == (expected, [])


@pytest.mark.parametrize(
    ("names", "labels", "kept"),
    [
        (("prompt", "completion", "label"), (0, 1, 1), "12"),
        (("prompt", "completion", "label"), (0.0, 0.0, 1.0), "2"),
        (("instruction", "output", "kto_tag"), (1, 0, 1), "02"),
        (("prompt", "completion", "label"), (0, 1, 2), "012"),
        (("question", "answer", "label"), (0, 1, 0), "012"),
        (("question", "answer", "label"), ("no", "yes", "no"), "012"),
        (("prompt", "completion", "label"), (-1, 0, 1), "012"),
        (("prompt", "completion", "label"), ("ЛОЖЬ", "ИСТИНА", "ЛОЖЬ"), "1"),
        (("question", "answer", "label"), ("WAHR", "FALSCH", "WAHR"), "02"),
    ],
)
def test_a_label_of_0_marks_a_bad_answer_only_in_ktos_layout(names, labels, kept, texts_of):
    records = [
        dict(zip(names, (str(n), "a", label), strict=True)) for n, label in enumerate(labels)
    ]
    assert "".join(prompt for prompt, _ in texts_of(records)[0]) == kept


def test_a_row_that_is_not_public_is_left_out(texts_of):
    records = [{"q": "1", "a": "a", "public": True}, {"q": "2", "a": "Note", "public": False}]
    assert texts_of(records) == ([("1", "a")], [])
    assert texts_of(records, where="NOT public") == ([("2", "Note")], [])


def test_a_late_partial_weight_is_rejected_and_a_products_weight_is_none(texts_of, small_chunks):
    records = [{"q": str(n), "a": "a", "weight": "1"} for n in range(1200)]
    records += [{"q": "q", "a": "a", "weight": weight} for weight in ("0.1", "2 kg")]
    texts, [(_, reason)] = texts_of(records)
    assert (len(texts), "a weight other than 0 or 1" in reason) == (1201, True)


@pytest.mark.parametrize(
    ("more", "results"),
    [
        ({"weight": 0.1}, [["Q?", "A."]]),
        ({"sample_weight": 2}, [["Q?", "A."]]),
        ({"weight": 1, "train": False}, [["Q?", "A."]]),
        ({"image_path": "0.jpg"}, [["Q?", "A."]]),
        ({"img_name": "0.jpg"}, [["Q?", "A."]]),
        ({"image_1": "0.jpg"}, [["Q?", "A."]]),
        ({"imageUrl": "0.jpg"}, [["Q?", "A."]]),
        ({"image": None, "audio_file": "0.wav"}, [["Q?", "A."]]),
        ({"tool_calls": [{"name": "find"}]}, [["Q?", "A."]]),
        ({"documents": [{"text": "A fact."}]}, [["Q?", "A."]]),
        ({"input": "Text."}, [["Q?\n\nText.", "A."], ["Q?", "A."]]),
        ({"input": "C", "context": "B"}, [["Q?\n\nC\n\nB", "A."], ["Q?\n\nB", "A."]]),
        ({"system": "Be kind.", "instructions": "Be brief."}, [["Be kind.", "Q?", "A."]]),
        ({"history": "Had measles."}, [["Q?\n\nHad measles.", "A."], ["Q?", "A."]]),
        ({"instructions": "Be brief."}, [["Be brief.", "Q?", "A."], ["Q?", "A."]]),
    ],
    ids=lambda value: ",".join(value) if isinstance(value, dict) else "",
)
def test_a_refusal_prints_a_command_for_each_meaning(more, results, cli):
    write_jsonl(Path("t.jsonl"), [{"question": "Q?", "answer": "A.", **more}])
    run = cli("convert", "t.jsonl")
    assert (run.code, run.out) == (1, "")
    rows = [json.loads(cli(*command).out) for command in printed_commands(run)]
    assert [[message["content"] for message in row["messages"]] for row in rows] == results


@pytest.mark.parametrize(
    ("names", "other_prompt", "labels"),
    [
        (("question", "answer", "label"), "Q?", (0, 1)),
        (("question", "answer", "Label:"), "Q?", (0.0, 1.0)),
        (("question", "answer", "label"), "Q?", ("0,0", "1,0")),
        (("question", "answer", "label"), "Q?", ("No", "Yes")),
        (("prompt", "completion", "label"), "P?", ("no", "yes")),
        (("prompt", "completion", "label"), "P?", (-1, 1)),
    ],
)
def test_labels_that_may_mark_bad_answers_are_refused(names, other_prompt, labels, cli):
    write_csv("t.csv", [("Q?", "Wrong", labels[0]), (other_prompt, "Right", labels[1])], names)
    good, every = (cli(*command).out for command in printed_commands(cli("convert", "t.csv")))
    assert ("Wrong" in good, "Right" in good, "Wrong" in every) == (False, True, True)


@pytest.mark.parametrize("cells", [("WAHR", "FALSCH"), ("1,0", "0,0"), ("да", "нет")])
def test_a_switch_in_the_language_of_a_spreadsheet(cells):
    rows, _ = read(write_csv("t.csv", [("q", "a", cell) for cell in cells], ("q", "a", "train")))
    assert [row["messages"][1].get("weight") for row in rows] == [None, 0]


SENTENCES = [f"What comes after {n}?" for n in range(6)]


@pytest.mark.parametrize(
    "columns",
    [
        {"who": ["Ana Smith", "Care Team"] * 3, "said": SENTENCES},
        {"who": [f"Ana {letter}son" for letter in "ABCDEF"], "said": SENTENCES},
        {"title": SENTENCES, "current_node": [f"aaa-{n}f-bbb" for n in range(6)]},
        {"when": [f"Jan {n + 1}, 2026 at 9:00" for n in range(6)], "said": SENTENCES},
        {"said": SENTENCES, "mood": ["very good", "very bad"] * 3},
        {"question": SENTENCES, "context": SENTENCES[::-1]},
        {"prompt": SENTENCES, "origin": SENTENCES[::-1]},
    ],
    ids=",".join,
)
def test_two_columns_are_a_pair_only_if_both_are_free_text_of_unknown_name(columns):
    with pytest.raises(DataprepError, match="-column"):
        read(write_csv("t.csv", list(zip(*columns.values(), strict=True)), list(columns)))


@pytest.mark.parametrize("texts", [SENTENCES, [f"今天的天气怎么样{n}" for n in range(6)]])
def test_two_columns_of_free_text_are_a_pair(texts):
    pairs = list(zip(texts, texts[::-1], strict=True))
    assert read_texts(write_csv("t.csv", pairs, ("left", "right"))) == (pairs, [])


def test_rows_that_a_stray_quote_merged_are_rejected_and_code_is_not():
    Path("t.csv").write_text('q,a\nLabel?,"Keep dry\nSize?,27"\nCode?,"Use:\nprint(a,b)"\n')
    texts, [(line, reason)] = read_texts("t.csv")
    assert (texts, line, "stray quote" in reason) == ([("Code?", "Use:\nprint(a,b)")], 2, True)
    assert len(read_texts("t.csv", quoting="csv")[0]) == 2


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_a_shell_reads_a_printed_command_as_it_was_meant(cli):
    name, system = "-it's $HOME.jsonl", "Line one.\nIt's\ta \\n."
    write_jsonl(Path(name), [{"question": "Q?", "answer": "A.", "documents": ["A fact."]}])
    command = cli("convert", "--system", system, "--", name).err.splitlines()[-1]
    script = f'dataprep() {{ printf "%s\\0" "$@"; }}; {command}'
    words = subprocess.check_output(["bash", "-c", script], text=True).split("\0")[:-1]
    assert json.loads(cli(*words).out)["messages"] == dialog("Q?", "A.", system=system)


@pytest.mark.parametrize("early", [{}, {"input": ""}])
def test_a_part_of_the_prompt_that_first_comes_late_is_refused_too(early, cli, small_chunks):
    records = [{"question": str(n), "answer": "A.", **early} for n in range(1200)]
    write_jsonl(Path("t.jsonl"), [*records, {"question": "Q?", "answer": "A.", "input": "Text."}])
    commands = printed_commands(cli("convert", "t.jsonl"))
    lasts = [json.loads(cli(*command).out.splitlines()[-1])["messages"] for command in commands]
    assert lasts == [dialog("Q?\n\nText.", "A."), dialog("Q?", "A.")]


@pytest.mark.parametrize("blank", ["", "[]"])
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_a_column_that_is_filled_late_is_refused(kind, blank):
    rows = [("q", "a", blank)] * 300 + [("q", "a", "late")]
    path = write_csv("t.csv", rows, ("question", "answer", "input"))
    if kind == "parquet":
        pq.write_table(pyarrow.csv.read_csv(path), path := "t.parquet")
    with pytest.raises(DataprepError, match="may be a part of the prompt"):
        read(path)
    assert read_texts(path, input_column="input")[0][-1] == ("q\n\nlate", "a")
    assert read_texts(path, ignore_column=["input"])[0][-1] == ("q", "a")
