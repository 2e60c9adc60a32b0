"""Each example, with a tiny random model of its architecture."""

import runpy
import sys

import pytest

from tests import tiny
from tests.helpers import ROOT, SAMPLES


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning", "ignore:.*pin_memory")
@pytest.mark.parametrize(
    ("script", "kind", "tokenizer", "sample", "said"),
    [
        (
            "support_chat",
            "qwen2",
            "chatml",
            "support_ru.csv",
            ["(1 truncated)", "No problem found.", "train_loss"],
        ),
        ("five_million_rows", "t5", "t5", "tasks.json", ["record 9", "First rows", "train_loss"]),
        (
            "creeping_memory",
            "gpt_neox",
            "plain",
            "dialogs.jsonl",
            ["The largest budget", "train_loss"],
        ),
        (
            "checklist",
            "llama",
            "chatml",
            "support_en.csv",
            ["An 8-bit optimizer", "validation loss"],
        ),
        ("whole_dataset_padding", "xglm", "bos", "support_ru.csv", ["LoRA", "last loss"]),
        ("whole_dataset_padding", "mbart", "mbart", "support_ru.csv", ["LoRA", "last loss"]),
        ("preference_pairs", "qwen2", "chatml", "support_en.csv", ["train_loss", "rewards/"]),
    ],
)
def test_example(script, kind, tokenizer, sample, said, tokenizers, monkeypatch, capsys):
    if script == "preference_pairs":
        pytest.importorskip("trl", minversion="1.0")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY", True)  # trl's
    tiny.model(kind).save_pretrained("model")
    tokenizers[tokenizer].save_pretrained("model")
    monkeypatch.setattr(sys, "argv", [script, "model", str(SAMPLES / sample)])
    trained = runpy.run_path(str(ROOT / "examples" / f"{script}.py"))["model"]
    printed = " ".join(capsys.readouterr().out.split())
    assert [text for text in said if text not in printed] == []
    assert all(parameter.isfinite().all() for parameter in trained.parameters())
