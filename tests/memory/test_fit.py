import json
import shlex
import shutil
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.memory.cards import GIB
from tests import tiny
from tests.helpers import ROOT, random_pairs, write_csv

pytestmark = pytest.mark.filterwarnings("ignore:A card of", "ignore:The figures are for a batch")


@pytest.fixture
def model(chatml):
    """A token costs it 1.2 MB of logits, so 1 GiB holds a few hundred."""
    shutil.copytree(chatml, "model")
    tiny.config("qwen2", vocab_size=100_000).save_pretrained("model")
    return "model"


def test_from_a_config_alone(cli):
    tiny.config("llama", vocab_size=100_000).save_pretrained("model")
    run = cli("fit", "--model", "model", "--shape", "4x1024", "--gpu", "4GiB sm86", "--json")
    figures = json.loads(run.out)
    assert (run.code, figures["verdict"], figures["max_tokens"]) == (3, "does not fit", 2048)
    assert (
        figures["parameters"]
        == figures["trainable_parameters"]
        == tiny.model("llama", vocab_size=100_000).num_parameters()
    )
    assert figures["parts"]["logits"] == 3 * 4096 * 100_000 * 4
    assert sum(figures["parts"].values()) <= figures["allocated_bytes"] <= figures["reserved_bytes"]
    ranks = [(remedy["keeps_training"], remedy["saved_bytes"]) for remedy in figures["remedies"]]
    assert ranks == sorted(ranks, reverse=True)
    changing = {remedy["name"] for remedy in figures["remedies"] if not remedy["keeps_training"]}
    assert {"LoRA", "QLoRA"} <= changing
    best = [(remedy["how"], remedy["verdict"]) for remedy in figures["remedies"][:2]]
    assert best == [("--loss fused", "fits"), ("--max-tokens 1024", "fits")]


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


@pytest.mark.usefixtures("in_this_process")
def test_the_answer_fits_one_screen_and_the_rest_is_under_details(model, cli):
    flags = "fit", "--model", model, "--shape", "4x2048", "--gpu", "2x RTX 4090"
    short, long = cli(*flags), cli(*flags, "--details")
    assert (short.code, short.out[:5]) == (0, "Fits:")
    assert len(short.out.splitlines()) <= 24
    for words in ("each of 2 GPUs", "logits", 'device_map="auto": fits'):
        assert words in " ".join(short.out.split())
    for words in (
        "--loss fused",
        "--optimizer adamw",
        "under DDP",
        "Unsloth",
        "expandable_segments",
    ):
        assert words in " ".join(long.out.split())
        assert words not in short.out


@pytest.mark.usefixtures("in_this_process")
def test_where_no_remedy_fits_alone_the_fewest_come_as_a_command(cli):
    shutil.copy(ROOT / "examples/configs/qwen2.5-7b.json", "my model.json")
    recipe = "--shape 1x4096 --gpu 3090 --method lora --precision bf16 --json"
    figures = json.loads(cli("fit", "--model", "my model.json", *recipe.split()).out)
    fitting = [remedy for remedy in figures["remedies"] if remedy["verdict"] == "fits"]
    assert [remedy["how"] for remedy in fitting] == ["--gradient-checkpointing --loss fused"]
    assert cli(*shlex.split(figures["command"])[1:]).out.startswith("Fits:")


@pytest.mark.usefixtures("in_this_process")
def test_a_command_with_smaller_batches_keeps_the_size_of_a_step(cli):
    model = str(ROOT / "examples/configs/qwen2.5-7b.json")
    recipe = "--shape 4x2048 --gpu 4080 --method qlora --precision bf16 --accumulation 3 --json"
    command = json.loads(cli("fit", "--model", model, *recipe.split()).out)["command"]
    assert "--shape 1x2048" in command
    assert "--accumulation 12" in command


@pytest.mark.usefixtures("in_this_process")
def test_experts_under_qlora_get_an_answer_and_a_warning():
    tiny.config("qwen3_moe").save_pretrained("model")
    with pytest.warns(DataprepWarning) as caught:
        answer = dataprep.fit(model="model", shape="2x64", gpu="t4", method="qlora")
    assert answer.verdict == "fits"
    said = " ".join(str(warning.message) for warning in caught)
    assert "can't quantize the experts" in said
    assert "assumes all-linear" in said


@pytest.mark.usefixtures("in_this_process")
def test_a_vision_tower_takes_room_and_no_optimizer_state():
    model = tiny.model("llava")
    model.config.save_pretrained("model")
    parts = dataprep.fit(model="model", shape="2x64", gpu="t4").to_dict()["parts"]
    assert parts["weights"] == pytest.approx(4 * model.num_parameters(), rel=0.02)
    of_text = model.get_decoder().num_parameters() + model.lm_head.weight.numel()
    assert parts["optimizer"] == pytest.approx(8 * of_text, rel=0.02)


@pytest.mark.usefixtures("in_this_process")
@pytest.mark.parametrize("kind", ["bamba", "qwen3_5"])
def test_recurrent_layers_are_refused(kind):
    tiny.config(kind).save_pretrained("model")
    with pytest.raises(DataprepError, match=r"depends on the kernels.*preflight"):
        dataprep.fit(model="model", shape="1x64", gpu="t4")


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
        ({"gpu": "2x3090", "world_size": 4}, "names 2 cards"),
        ({"sharding": "fsdp"}, "needs several GPUs"),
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
