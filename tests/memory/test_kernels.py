"""Which attention kernel a batch gets, and where Liger fuses the loss."""

import pytest
import torch

import dataprep
from dataprep import DataprepError, DataprepWarning
from dataprep.api import fitting
from dataprep.memory import attention, losses, remedies
from dataprep.memory.recipe import Recipe
from tests import tiny
from tests.training.harness import arguments

pytestmark = pytest.mark.usefixtures("in_this_process")
LENGTH = 4096
# The fp32 scores of one layer's four heads.
SCORES = 4 * 4 * LENGTH**2


@pytest.fixture(scope="module")
def long_row(build):
    return build([{"text": "the order " * LENGTH}], "plain", max_len=LENGTH, overflow="trim")


@pytest.mark.parametrize(
    ("gpu", "precision", "of_a_stock_batch", "of_ours"),
    [
        ("3090", "fp32", "math", "fused"),
        ("3090", "bf16", "fused", "fused"),
        ("t4", "fp16", "math", "fused"),
        ("t4", "bf16", "math", "math"),
    ],
)
@pytest.mark.filterwarnings("ignore::dataprep.DataprepWarning")
def test_a_batch_without_padding(gpu, precision, of_a_stock_batch, of_ours, long_row):
    tiny.config("qwen2", max_position_embeddings=LENGTH).save_pretrained("model")
    recipe = {"model": "model", "gpu": gpu, "precision": precision, "method": "lora"}
    answers = dataprep.fit(shape=f"1x{LENGTH}", **recipe), dataprep.fit(long_row, **recipe)
    kernels = ["math" if answer.allocated_bytes > 2 * SCORES else "fused" for answer in answers]
    assert kernels == [of_a_stock_batch, of_ours]


def test_our_batches_leave_no_grouped_heads_to_the_kernel(long_row, monkeypatch):
    """Only flash attention and the math kernel take `enable_gqa`."""
    asked, kernel = [], torch.nn.functional.scaled_dot_product_attention

    def watched(*tensors, **keywords):
        asked.append(keywords.get("enable_gqa", False))
        return kernel(*tensors, **keywords)

    monkeypatch.setattr(torch.nn.functional, "scaled_dot_product_attention", watched)
    model = tiny.model("qwen2", num_hidden_layers=1)
    batch = long_row.collator()([{"input_ids": [5, 6, 7, 8] * 2}])
    assert batch["attention_mask"].all()
    with attention.stock_attention():
        stock = model(**batch).logits
    torch.testing.assert_close(model(**batch).logits, stock)
    assert asked == [True, False]


@pytest.mark.parametrize(
    ("capability", "dtype", "groups"),
    [
        ((8, 6), torch.bfloat16, True),
        ((8, 6), torch.float32, False),
        ((7, 5), torch.float16, False),
    ],
)
def test_heads_stay_grouped_only_for_flash_attention(capability, dtype, groups, monkeypatch):
    monkeypatch.setattr(torch.backends.cuda, "is_flash_attention_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: capability)
    key = type("Key", (), {"device": torch.device("cuda"), "dtype": dtype, "shape": (1, 2, 8, 64)})
    assert attention._groups_heads(lambda *_: True, None, key) is groups


@pytest.mark.parametrize(("gpu", "has_bf16"), [("3090", True), ("t4", False)])
def test_bf16_is_advised_only_for_a_card_that_has_it(gpu, has_bf16):
    tiny.config("llama").save_pretrained("model")
    remedies = dataprep.fit(model="model", shape="1x64", gpu=gpu).to_dict()["remedies"]
    assert any("bf16" in remedy["how"] for remedy in remedies) is has_bf16


@pytest.mark.filterwarnings("ignore:The figures are for a batch")
def test_liger_fuses_only_the_models_that_it_knows():
    def logits(kind, **recipe):
        tiny.config(kind, vocab_size=100_000).save_pretrained(kind)
        return dataprep.fit(model=kind, shape="1x1024", gpu="3090", **recipe).allocated_bytes

    assert logits("llama", loss="liger") < logits("llama") / 4
    with pytest.warns(DataprepWarning, match="Liger doesn't fuse the loss of this gpt_neox"):
        assert logits("gpt_neox", loss="liger") == logits("gpt_neox")


def test_ligers_own_switch_is_heeded():
    model, turned_off = (
        tiny.model("llama", vocab_size=100_000),
        {"fused_linear_cross_entropy": False},
    )

    def peak(**values):
        asked = {"model": model, "args": arguments(**values), "shape": "1x1024", "gpu": "3090"}
        return dataprep.fit(**asked).allocated_bytes

    with pytest.warns(DataprepWarning, match="Liger doesn't fuse"):
        assert peak(use_liger_kernel=True, liger_kernel_config=turned_off) == peak()


@pytest.mark.parametrize(
    ("recipe", "said"),
    [
        ({"precision": "fp16", "autocast": "fp16"}, "can't train weights that are loaded in fp16"),
        ({"attention": "flash_attention_2", "precision": "fp16", "gpu": "t4"}, "RTX 30 series"),
        ({"attention": "flash_attention_2"}, "takes only 16 bits"),
    ],
)
def test_a_recipe_that_dies_whatever_the_memory_is_refused(recipe, said):
    tiny.config("llama").save_pretrained("model")
    with pytest.raises(DataprepError, match=said):
        dataprep.fit(**{"model": "model", "shape": "1x8", "gpu": "3090", **recipe})


@pytest.mark.parametrize(
    ("kind", "is_advised"), [("llama", True), ("t5", False), ("gemma3", False)]
)
def test_fp16_is_no_remedy_for_models_that_overflow_it(kind, is_advised):
    found = remedies._changing_the_training(Recipe(gpu="t4"), tiny.config(kind).to_dict())
    assert any("fp16" in remedy.change.values() for remedy in found) == is_advised


def test_without_triton_the_fused_loss_holds_copies_of_its_tile(monkeypatch):
    if not losses.trl_tiled_loss():
        pytest.skip("this trl has no tiled head")
    tiny.config("gpt_neox", vocab_size=100_000).save_pretrained("model")
    asked = {"model": "model", "shape": "1x1024", "gpu": "3090", "loss": "fused"}
    with_triton, tile = dataprep.fit(**asked).allocated_bytes, 4 * 1024 * 32768
    monkeypatch.setattr(fitting, "_has_triton", lambda: False)
    assert dataprep.fit(**asked).allocated_bytes > with_triton + 3 * tile
