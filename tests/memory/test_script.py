"""`fit --script`: the script runs as it is, and trains by the recipe that was predicted."""

import json
import shlex
from pathlib import Path

import pytest

import dataprep
from dataprep import DataprepError
from dataprep.memory import losses
from tests import tiny
from tests.helpers import random_pairs, run_script, write_csv

pytestmark = pytest.mark.usefixtures("in_this_process")
# bitsandbytes quantizes in blocks of 64.
WIDE = {"hidden_size": 64, "intermediate_size": 128, "num_hidden_layers": 1}


@pytest.fixture
def prepare(tokenizers):
    def prepare(kind="llama", model="model", out="rows.prepared", stops=True, **sizes):
        tokenizer = tokenizers["t5" if kind == "t5" else "chatml"]
        stop = tokenizer.eos_token_id if stops else 1
        tiny.model(kind, eos_token_id=stop, **sizes).save_pretrained(model)
        tokenizer.save_pretrained(model)
        rows = write_csv("rows.csv", random_pairs(20, longest=10))
        return dataprep.build(rows, model=model, out=out, max_len=64, max_unknown=1).path

    return prepare


@pytest.mark.parametrize(
    ("kind", "flags"),
    [
        ("llama", ""),
        ("llama", "--optim paged_adamw_8bit --precision bfloat16 --attention eager"),
        ("llama", "--method lora --lora-rank 4 --lora-targets k_proj,up_proj --loss fused"),
        ("llama", "--method qlora --precision bf16 --double-quantization --gradient-checkpointing"),
        ("llama", "--method qlora --precision bf16 --no-kbit-preparation --loss fused"),
        ("t5", "--optimizer adafactor --accumulation 2"),
        ("t5", "--method lora"),
    ],
)
def test_fit_reads_the_same_recipe_back(kind, flags, prepare, cli):
    if "fused" in flags and not losses.trl_tiled_loss():
        pytest.skip("this trl has no tiled head")
    folder = prepare(kind, **({} if kind == "t5" else WIDE))
    run = cli("fit", folder, "--gpu", "3090", *flags.split(), "--script", "train.py", "--json")
    written = json.loads(run.out)["script"]
    assert (run.code, written["commands"]) == (0, ["python train.py"])
    trainer = run_script("train.py")["trainer"]
    assert trainer.state.global_step == 2
    answer = dataprep.fit(trainer=trainer, gpu="3090")
    read, wanted = answer._figures["recipe"], written["recipe"]
    for name in ("method", "optimizer", "precision", "autocast", "gradient_checkpointing", "loss"):
        assert read[name] == wanted[name]
    assert answer.allocated_bytes == pytest.approx(written["allocated_bytes"], rel=0.001)
    saved = {path.name for path in Path("rows.model").iterdir()}
    assert {"tokenizer.json", "adapter_config.json" if "lora" in flags else "config.json"} <= saved
    with pytest.raises(SystemExit, match="holds an earlier run"):
        run_script("train.py")


def test_remedies_that_keep_the_training_come_before_adapters(prepare):
    """Of 100,000 words the logits are too much, and of 2,048 dimensions the optimizer's state."""
    folder = prepare()

    def remedies(name, **sizes):
        tiny.config("llama", eos_token_id=2, **sizes).save_pretrained(name)
        asked = {"model": name, "gpu": "1GiB sm86", "max_tokens": 1024, "train_head": False}
        answer = dataprep.fit(folder, script="train.py", overwrite=True, **asked)
        assert answer.verdict == "does not fit"
        return answer._figures["script"]["remedies"], Path("train.py").read_text()

    applied, text = remedies("wordy", vocab_size=100_000)
    assert (applied, "Lora" in text) == ("--max-tokens 64", False)
    applied, text = remedies("wide", hidden_size=2048, intermediate_size=4096)
    assert (applied.endswith("--method lora"), "LoraConfig" in text) == (True, True)


def test_adapters_that_must_learn_an_end_token_get_the_output_layer(prepare):
    with pytest.warns(dataprep.DataprepWarning, match="training lm_head beside the adapters"):
        dataprep.fit(prepare(stops=False), gpu="3090", method="lora", script="train.py")
    assert run_script("train.py")["adapters"].modules_to_save == ["lm_head"]


@pytest.mark.skipif(not losses.trl_tiled_loss(), reason="this trl has no tiled head")
def test_a_fused_loss_leaves_the_adapters_in_fp32(prepare, monkeypatch):
    monkeypatch.setattr("transformers.training_args.is_torch_bf16_gpu_available", lambda: True)
    recipe = {"method": "qlora", "precision": "bf16", "autocast": "bf16", "loss": "fused"}
    answer = dataprep.fit(prepare(**WIDE), gpu="3090", script="train.py", **recipe)
    trainer = run_script("train.py")["trainer"]
    assert {w.element_size() for w in trainer.model.parameters() if w.requires_grad} == {4}
    predicted = answer._figures["script"]["allocated_bytes"]
    assert dataprep.fit(trainer=trainer, gpu="3090").allocated_bytes == predicted


def test_the_gpu_is_chosen_before_any_library_can_start_cuda(prepare):
    dataprep.fit(prepare(), gpu="3090", script="train.py")
    text = Path("train.py").read_text()
    assert text.index("CUDA_VISIBLE_DEVICES") < text.index("from transformers")


@pytest.mark.parametrize(
    "options", [{"gpu": "1080 ti"}, {"gpu": "3090", "method": "lora", "lora_targets": "lm_head"}]
)
def test_a_fused_loss_that_would_die_is_no_remedy(options, prepare):
    names = [remedy["name"] for remedy in dataprep.fit(prepare(), **options).to_dict()["remedies"]]
    assert ("Checkpointing" in names, "A fused loss" in names) == (True, False)


def test_paths_and_names_stay_text(prepare):
    odd = """it's "{{ x }}" \\n $(ls) é"""
    folder = prepare(model=f"{odd} model", out=f"{odd}\n.prepared")
    dataprep.fit(folder, gpu="3090", script="train.py")
    found = run_script("train.py")
    assert Path(found["DATA"]) == folder.resolve()
    assert Path(found["MODEL"]).name == f"{odd} model"
    assert Path(f"{odd}\n.model", "config.json").is_file()


def test_no_file_is_replaced_unasked(prepare, cli):
    flags = "fit", prepare(), "--gpu", "3090", "--script", "train.py"
    Path("train.py").write_text("mine")
    refused = cli(*flags)
    assert (refused.code, Path("train.py").read_text()) == (2, "mine")
    assert "--overwrite" in refused.err
    assert cli(*flags, "--overwrite").code == 0
    assert "trainer.train()" in Path("train.py").read_text()


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"script": "train.sh"}, "no Python file"),
        ({"script": "transformers.py"}, "would hide the module"),
        ({"model": "model/config.json"}, "a config without weights"),
        ({"gpu": "2x3090", "sharding": "fsdp"}, "writes no --sharding fsdp"),
        ({"precision": "fp16"}, "Weights in fp16 can't be trained"),
        ({"precision": "fp16", "method": "lora", "train_head": True}, "Add --autocast fp16"),
        ({"loss": "fused", "method": "lora", "lora_targets": "lm_head"}, "adapter on lm_head"),
        ({"loss": "liger", "gpu": "GTX 1080"}, "Triton kernels"),
        ({"gpu": "0.75GiB sm86"}, "no script was written"),
    ],
)
def test_a_script_that_would_not_run_is_not_written(options, said, prepare):
    folder = prepare()
    with pytest.raises(DataprepError, match=said):
        dataprep.fit(folder, **{"gpu": "3090", "script": "train.py", **options})
    assert not list(Path().glob("*.py"))


def test_the_advised_limit_comes_as_a_command(prepare, cli):
    folder = prepare(vocab_size=2_000_000, hidden_size=4, num_attention_heads=2)
    figures = json.loads(cli("fit", folder, "--gpu", "2GiB sm86", "--json").out)
    assert 0 < figures["max_len"] < 64
    assert cli(*shlex.split(figures["build_command"])[1:]).code == 0
    assert dataprep.load(folder).plan().longest_batch.length == figures["max_len"]
    assert dataprep.fit(folder, gpu="2GiB sm86").verdict == "fits"
