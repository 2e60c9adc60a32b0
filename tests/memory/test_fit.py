import json
import shutil
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from dataprep.memory.cards import GIB, capacity
from tests import tiny
from tests.helpers import random_pairs, write_csv


@pytest.fixture
def model(chatml):
    """A token costs it 1.2 MB of logits, so 1 GiB holds a few hundred."""
    shutil.copytree(chatml, "model")
    tiny.config("qwen2", vocab_size=100_000).save_pretrained("model")
    return "model"


def test_from_a_config_alone(cli):
    tiny.config("llama", vocab_size=100_000).save_pretrained("model")
    run = cli("fit", "--model", "model", "--shape", "4x1024", "--gpu", "4GiB", "--json")
    figures = json.loads(run.out)
    assert (run.code, figures["verdict"], figures["max_tokens"]) == (3, "does not fit", 2048)
    assert (
        figures["parameters"]
        == figures["trainable_parameters"]
        == tiny.model("llama", vocab_size=100_000).num_parameters()
    )
    assert figures["parts"]["logits"] == 3 * 4096 * 100_000 * 4
    assert sum(figures["parts"].values()) <= figures["allocated_bytes"] <= figures["reserved_bytes"]
    savings = [remedy["saved_bytes"] for remedy in figures["remedies"]]
    assert savings == sorted(savings, reverse=True)
    assert (figures["remedies"][0]["how"], figures["remedies"][0]["verdict"]) == (
        "--max-tokens 1024",
        "fits",
    )


@pytest.mark.usefixtures("in_this_process")
def test_verdicts(model, cli):
    def fit(gpu, shape="1x2048", name=model):
        return dataprep.fit(model=name, shape=shape, gpu=f"{gpu}GiB")

    tiny.config("qwen2", hidden_size=4096, intermediate_size=16384).save_pretrained("wide")
    needed = fit(80, "1x8", "wide").allocated_bytes / GIB
    answers = [fit(0.75 + needed * share / 100, "1x8", "wide") for share in range(98, 116, 2)]
    by_verdict = {answer.verdict: answer.to_dict()["summary"] for answer in answers}
    assert list(by_verdict) == ["does not fit", "tight", "fits"]
    assert "Even one row is tight" in by_verdict["tight"]
    shorter = fit(2).to_dict()["max_len"]
    assert (
        f"No batch size can help, since one row is too much; --max-len {shorter} would"
        in fit(2).to_dict()["summary"]
    )
    assert (fit(2, f"1x{shorter}").verdict, fit(2, f"1x{shorter + 128}").verdict == "fits") == (
        "fits",
        False,
    )
    assert "No batch size or length can help" in str(fit(0.76)).replace("\n", " ")
    assert fit(0.76).max_tokens == 0
    run = cli("fit", "--model", model, "--shape", "1x2048", "--gpu", "RTX 4090")
    assert (run.code, run.out[:5]) == (0, "Fits:")
    assert all(
        word in run.out
        for word in ("--optimizer adamw", "DeepSpeed", "logits", "--gradient-checkpointing")
    )


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("pack", [False, True])
def test_build_chooses_the_budget(pack, model, cli):
    write_csv("data.csv", random_pairs(300))
    flags = (
        "data.csv",
        "--model",
        model,
        "--gpu",
        "2GiB",
        "--max-len",
        128,
        "--json",
        *["--pack"] * pack,
    )
    figures = json.loads(cli("build", *flags).out)
    budget = figures["plan"]["max_tokens"]
    assert (
        128
        < budget
        == dataprep.load("data.prepared").plan().max_tokens
        == figures["fit"]["max_tokens"]
    )
    assert figures["fit"]["verdict"] == "fits"
    assert json.loads(cli("audit", *flags).out)["fit"] == figures["fit"]
    assert (
        dataprep.fit("data.prepared", gpu="2GiB", max_tokens=int(budget * 1.3)).verdict
        == "does not fit"
    )
    assert cli("build", *flags, "--max-tokens", 9999).code == 3


@pytest.mark.usefixtures("in_this_process")
def test_in_seq2seq_the_worst_batch_is_not_the_one_with_most_tokens(build):
    tiny.config("t5", vocab_size=100_000).save_pretrained("model")
    data = build([("the order " * 60, "yes"), ("why", "the order " * 30)], "t5")
    batch = dataprep.fit(data.path, model="model", gpu="24GiB", batch_size=1).to_dict()["batch"]
    assert batch["tokens"] < data.plan(batch_size=1).worst_batch.tokens
    assert batch["target_length"] > batch["length"]


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"gpu": None}, "needs both --model and --gpu"),
        ({"gpu": "voodoo"}, "Give its memory"),
        ({"shape": "2048"}, "ROWSxLENGTH"),
        ({"shape": "1x8+8"}, "has no target length"),
        ({"model": "."}, "no config.json"),
        ({"model": "odd.json"}, "no model of type 'odd'"),
        ({"method": "lora", "lora_targets": "nope"}, "or some of down_proj"),
    ],
)
def test_mistakes(options, said, model):
    Path("odd.json").write_text('{"model_type": "odd"}')
    with pytest.raises(DataprepError, match=said):
        dataprep.fit(**{"model": model, "shape": "1x8", "gpu": "24GiB", **options})


@pytest.mark.parametrize(
    ("gpu", "gibibytes"),
    [
        ("24GiB", 24),
        ("24 GB", 24),
        ("512MiB", 0.5),
        ("NVIDIA GeForce RTX 3090", 24),
        ("rtx4070-ti", 12),
        ("A100 80GB", 80),
        ("A10G", 22),
    ],
)
def test_cards(gpu, gibibytes):
    assert capacity(gpu) == gibibytes * GIB
