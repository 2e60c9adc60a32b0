"""Each folder of tests/cases is an awkward input with its right result."""

import json
import shutil

import pytest

from tests.helpers import ROOT, read_texts

CASES = sorted(path.parent for path in (ROOT / "tests/cases").glob("*/expected.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_case(case, cli, tmp_path):
    expected = json.loads((case / "expected.json").read_text("utf-8"))
    shutil.copytree(case, ".", dirs_exist_ok=True)
    inputs = [expected["input"]] if expected["input"] else []
    run = cli("convert", *inputs, "--out", "out.jsonl", "--json", *expected.get("args", []))
    if "error" in expected:
        assert run.code == 1
        assert any(word in run.err.splitlines()[0].lower() for word in expected["error"])
        assert len(list(tmp_path.iterdir())) == len(list(case.iterdir()))
    else:
        lines = (tmp_path / "out.jsonl").read_bytes().splitlines()
        assert [json.loads(line)["messages"] for line in lines] == expected["rows"]
        assert json.loads(run.out)["rows"]["rejected"] == expected["rejected"]


def test_a_cell_of_megabytes(tmp_path):
    log = "all is well\n" * 420_000
    path = tmp_path / "data.csv"
    path.write_text(f'question,answer\nShort?,Yes.\nPaste the log.,"{log}"\nDone?,Done.\n')
    assert read_texts(path) == (
        [("Short?", "Yes."), ("Paste the log.", log.strip()), ("Done?", "Done.")],
        [],
    )


def test_the_first_byte_beyond_ascii_may_come_late(tmp_path):
    path = tmp_path / "data.csv"
    padding = f"Ticket?,Closed.,{'n' * 10_000}\r\n" * 200
    path.write_bytes(
        f"question,answer,notes\r\n{padding}Где заказ?,Уже в пути.,\r\n".encode("cp1251")
    )
    assert read_texts(path) == (
        [("Ticket?", "Closed.")] * 200 + [("Где заказ?", "Уже в пути.")],
        [],
    )
