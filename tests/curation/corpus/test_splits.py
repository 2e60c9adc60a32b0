"""The sample, and which rows are held out."""

import unicodedata
import warnings
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.sources import parts
from tests.helpers import (
    converted,
    dialog,
    printed_commands,
    random_pairs,
    stored,
    write_csv,
    write_jsonl,
)


def test_the_validation_split_is_by_prompt_and_stable(build, tokenizers):
    def prompts(pairs):
        data = build(pairs, val_size=0.25)
        return [
            {
                tokenizers["chatml"].decode(ids).split("<|im_end|>")[0]
                for ids, _ in stored(data, split)
            }
            for split in ("train", "validation")
        ]

    pairs = [(f"Question {n % 200}", f"Answer {n}") for n in range(600)]
    train, validation = prompts(pairs)
    assert not train & validation
    assert 35 <= len(validation) <= 65
    later_train, later_validation = prompts(random_pairs(100) + pairs[::-1])
    assert train <= later_train
    assert validation <= later_validation


def test_a_lopsided_validation_split_names_its_cause(build):
    with pytest.warns(DataprepWarning, match="0 rows fell to validation.*small dataset"):
        build(random_pairs(3), val_size=0.01)


def sides_of(data):
    """Each input row's split, which is None for one that was set aside."""
    return pq.read_table(data.path / "ledger")["split"].to_pylist()


def test_twins_and_continuations_stay_together(build, small_chunks):
    def forms(number):
        question = f"Où est la Straße {number}?"
        yield dialog(question, "Là.")
        yield dialog(question.upper(), "LÀ.")
        yield dialog(question.replace(" ", " \n\xa0"), "Là .")
        yield dialog(unicodedata.normalize("NFD", question), "Là.")
        yield dialog(question.replace("?", "？"), "Là.", "Merci", "De rien")

    sides = sides_of(build([row for n in range(100) for row in forms(n)], val_size=0.3))
    by_question = [set(sides[at : at + 5]) for at in range(0, 500, 5)]
    assert {len(own) for own in by_question} == {1}
    assert 18 <= by_question.count({"validation"}) <= 42


@pytest.mark.parametrize("opening", [("Hi", "Hello!"), ("Hi", "Hello!", "I need help", "With?")])
def test_dialogs_that_all_open_alike_get_their_share(opening, build):
    short = [dialog(*opening, f"Question {n}", f"Answer {n}") for n in range(300)]
    continued = [row + dialog("Thanks", "Bye") for row in short]
    sides = sides_of(build([*short, *continued, dialog(*opening)], val_size=0.2))
    assert sides[:300] == sides[300:600]
    assert 40 <= sides[:300].count("validation") <= 80
    assert sides[600] == "train"


def test_one_prompt_for_all_rows_gets_its_share_and_a_few_prompts_stay_whole(build):
    poems = sides_of(build([("Write a poem.", f"Poem {n}") for n in range(300)], val_size=0.2))
    assert 40 <= poems.count("validation") <= 80
    samples = sides_of(build([(f"Q{n // 50}", f"A{n}") for n in range(1000)], val_size=0.2))
    assert {len(set(samples[at : at + 50])) for at in range(0, 1000, 50)} == {1}


def test_no_form_of_a_validation_row_is_trained(build):
    held_out = [dialog("One?", "1", "And then?", "2"), dialog("Two?", "2"), dialog("Hi", "Hello")]
    copies = [dialog("one ?", "1"), dialog("TWO?", "2"), dialog("Two?", "2", "Sure?", "Yes")]
    copies.append(dialog("hi", "hello"))
    others = [dialog("Two?", "II"), dialog("Two?", "2", system="Of another document")]
    others += [dialog("Hi", "Hello", f"Question {n}", "Answer") for n in range(30)]
    data = build(copies + others, val_file=held_out)
    assert sides_of(data) == [None] * 4 + ["train"] * 32 + ["validation"] * 3
    assert len(dataprep.show(data.path, reason="a copy of a validation row")) == 4


def test_a_row_that_two_customers_share_is_not_on_both_sides(build):
    rows = [(f"Question {n % 100}", "Answer", f"c{n}") for n in range(200)]
    path = write_csv(Path("t.csv"), rows, ("question", "answer", "customer"))
    sides = sides_of(build(path, split_by="customer", val_size=0.3))
    pairs = {frozenset(pair) for pair in zip(sides[:100], sides[100:], strict=True)}
    assert pairs == set(map(frozenset, [["train"], ["validation"], ["validation", None]]))


@pytest.mark.parametrize("write", [write_csv, write_jsonl])
def test_a_split_column_says_where_each_row_goes(write, build, cli):
    header, names = ("question", "answer", "Split"), ["train", "TEST", "dev", "", "val"]
    rows = [(f"Question {n}", "Answer", name) for n, name in enumerate(names)]
    if write is write_csv:
        path = write_csv(Path("t.csv"), rows, header)
    else:
        path = write_jsonl(Path("t"), [dict(zip(header, row, strict=True)) for row in rows])
    data = build(path)
    assert sides_of(data) == ["train", None, "validation", "train", "validation"]
    assert [
        row["examples"][0]["split"] for row in dataprep.show(data.path, split="validation")
    ] == ["validation"] * 2
    assert cli("show", data.path, "--split", "test").code == 1
    assert len(converted(path)) == 2
    assert len(converted(path, where="Split = 'TEST'")) == 1
    assert sides_of(build(path, dataset_split="all")) == ["train"] * 5


def test_a_split_key_that_first_comes_late_still_keeps_its_row_out(small_chunks):
    rows = [{"q": f"Question {n}", "a": "Answer"} for n in range(300)]
    assert len(converted([*rows, {"q": "Secret", "a": "Answer", "split": "test"}])) == 300


def test_rows_that_are_all_marked_as_a_test_set_are_refused(cli):
    write_csv("t.csv", [("a", "b", "test")], ("question", "answer", "split"))
    [command] = printed_commands(cli("convert", "t.csv"))
    assert command[-2:] == ["--dataset-split", "test"]
    assert len(cli(*command).out.splitlines()) == 1


def overlap(data):
    findings = data.report().to_dict()["findings"]
    return sum(found["count"] for found in findings if found["kind"] == "validation_overlap")


def test_each_value_of_a_column_stays_on_one_side(build, small_chunks):
    rows = [(f"Question {n // 2}", f"Answer {n}", f"c{n % 97}") for n in range(600)]
    path = write_csv(Path("t.csv"), rows, ("question", "answer", "customer"))
    data = build(path, split_by="customer", val_size=0.3)
    sides = pq.read_table(data.path / "ledger")["split"].to_pylist()
    by_customer = {(row[2], side) for row, side in zip(rows, sides, strict=True)}
    assert len(by_customer) == 97
    assert 18 <= sum(side == "validation" for _, side in by_customer) <= 40
    assert overlap(data) == sum(a != b for a, b in zip(sides[::2], sides[1::2], strict=True)) > 0
    with pytest.raises(DataprepError, match="Add --val-size"):
        build(path, split_by="customer")
    with pytest.raises(DataprepError, match=r'no column "client" among .*"customer"'):
        build(path, split_by="client", val_size=0.3)


def test_a_validation_file_is_read_alike_and_keeps_its_rows(build):
    pairs = random_pairs(30)
    held_out = [(pairs[0][0], "<b>Another</b> answer"), pairs[1], ("new", "row")]
    files = write_csv(Path("a.csv"), pairs), write_csv(Path("b.csv"), held_out)
    data = build(files[0], val_file=files[1], clean="html")
    assert stored(data) == stored(build([pairs[0], *pairs[2:]]))
    expected = stored(build([(pairs[0][0], "Another answer"), *held_out[1:]]))
    assert (stored(data, "validation"), overlap(data)) == (expected, 1)
    data = build(files[0], val_file=files[1], clean="html", dedupe=True, sample=29)
    assert (stored(data, "validation"), len(stored(data)), overlap(data)) == (expected, 29, 1)


@pytest.mark.parametrize(
    "names",
    [
        ("train.csv", "validation.csv", "test.csv"),
        ("Train.csv", "valid.csv", "TEST.csv"),
        ("data/train-00000-of-00001.csv", "data/val-00000-of-00001.csv", "data/test-00000.csv"),
        ("support_train.csv", "support_dev.csv", "support_test.csv"),
        ("train/a.csv", "dev/a.csv", "test/a.csv"),
        ("train.csv", "evaluation.csv", "testdata.csv"),
        ("unit_tests.csv", "val.csv", "test.csv"),
    ],
)
def test_a_folders_test_files_are_left_out(names, build):
    sets = [random_pairs(5, seed) for seed in range(3)]
    for name, pairs in zip(names, sets, strict=True):
        Path("in", name).parent.mkdir(parents=True, exist_ok=True)
        write_csv(Path("in", name), pairs)
    with pytest.warns(DataprepWarning, match=f'for validation and left out "{names[2]}"'):
        data = build("in")
    assert [stored(data), stored(data, "validation")] == [stored(build(p)) for p in sets[:2]]
    assert len(converted("in")) == 5


@pytest.mark.parametrize("form", ["in/{}.csv", "in/{}/rows.csv"])
def test_a_test_set_that_a_glob_finds_is_not_trained(form, build):
    files = [Path(form.format(name)) for name in ("test", "train", "val")]
    for number, path in enumerate(files):
        path.parent.mkdir(parents=True, exist_ok=True)
        write_csv(path, [(f"Question {number}", "a")])
    expected = [stored(build([(f"Question {number}", "a")])) for number in (1, 2)]
    for inputs in (form.format("*"), files, sorted(Path("in").iterdir())):
        with pytest.warns(DataprepWarning, match='left out "test'):
            data = build(inputs)
        assert [stored(data), stored(data, "validation")] == expected
    assert len(stored(build(files, dataset_split="all"))) == 3
    with warnings.catch_warnings(action="error"):
        assert len(stored(build(files[0]))) == 1


def test_a_folder_named_dev_means_nothing_without_one_named_train(build):
    for name in ("dev", "data"):
        Path(name).mkdir()
        write_csv(Path(name, "faq.csv"), [(name, "a")])
    assert len(stored(build(["dev/faq.csv", "data/faq.csv"]))) == 2


def test_a_sample_is_exact_even_and_the_same_in_any_chunks(build, monkeypatch):
    pairs = [(f"Question {n % 900}", "Answer" if n % 10 else "") for n in range(2000)]
    path = write_csv(Path("t.csv"), pairs)
    data = build(path, sample=400)
    lines = [row["line"] for row in dataprep.show(data.path, count=999)]
    assert len(lines) == 400
    assert all(70 < sum(start <= n < start + 500 for n in lines) < 130 for start in (2, 502, 1502))
    monkeypatch.setattr(parts, "CHUNK_BYTES", 2048)
    assert stored(build(path, sample=400)) == stored(data)
    with pytest.warns(DataprepWarning, match="all 1,800 rows are taken"):
        build(path, sample=5000)


def test_an_audit_of_a_sample_says_what_it_has_not_seen(table, chatml):
    with pytest.warns(DataprepWarning, match="has not seen the longest row.*other 150"):
        dataprep.audit(table, tokenizer=chatml, sample=50)


def test_a_split_column_may_say_more_than_the_split(build):
    names = ["train_sft", "test_sft", "test-gen", "validation_matched", "holdout", "testament"]
    rows = [{"q": name, "a": "Answer", "split": name} for name in names]
    assert sides_of(build(rows)) == ["train", None, None, "validation", None, "train"]
    chosen = converted(rows, dataset_split="test_sft")
    assert [row["messages"][0]["content"] for row in chosen] == ["test_sft", "testament"]


@pytest.mark.parametrize(
    ("names", "trained"),
    [
        (["faq", "faq_test"], ["faq"]),
        (["FAQ", "faq.dev"], ["FAQ"]),
        (["train", "holdout"], ["train"]),
        (["faq", "blood_test"], ["faq", "blood_test"]),
    ],
)
@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_a_file_that_is_named_after_another_is_its_test_set(names, trained):
    files = [write_csv(f"{name}.csv", [(name, "Answer")]) for name in names]
    assert [row["messages"][0]["content"] for row in converted(files)] == trained


def test_rows_that_are_all_marked_for_validation_are_refused(cli):
    write_csv("t.csv", [("a", "b", "dev")], ("question", "answer", "split"))
    [command] = printed_commands(cli("build", "t.csv", "--tokenizer", "bytes"))
    assert cli(*command).code == 0
    assert len(dataprep.load("t.prepared").dataset()) == 1
