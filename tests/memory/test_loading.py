"""The weights are predicted as `from_pretrained` loads them."""

import peft
import pytest
import transformers

import dataprep
from tests import tiny

pytestmark = pytest.mark.usefixtures("in_this_process")
# bitsandbytes quantizes in blocks of 64.
T5 = {"d_model": 64, "d_ff": 256, "d_kv": 16, "num_layers": 1}
LLAMA = {"hidden_size": 64, "intermediate_size": 256, "num_hidden_layers": 7}


@pytest.mark.parametrize(
    ("kind", "dtype", "four_bits"),
    [
        ("t5", "float16", None),
        ("t5", "bfloat16", {}),
        ("llama", "bfloat16", {"llm_int8_skip_modules": ["lm_head", "model.layers.6.mlp"]}),
    ],
)
def test_layers_that_stay_wide_count_whole(kind, dtype, four_bits):
    made = tiny.model(kind, **(T5 if kind == "t5" else LLAMA))
    made.save_pretrained("model")
    options = {"dtype": dtype}
    if four_bits is not None:
        options["quantization_config"] = transformers.BitsAndBytesConfig(
            load_in_4bit=True, bnb_4bit_compute_dtype=dtype, **four_bits
        )
    model = peft.get_peft_model(type(made).from_pretrained("model", **options), peft.LoraConfig())
    real = 0
    for weight in model.parameters():
        scales = weight.quant_state.absmax.nbytes if hasattr(weight, "quant_state") else 0
        real += weight.nbytes + scales
    answer = dataprep.fit(model=model, shape="1x8", gpu="3090")
    assert answer._figures["parts"]["weights"] == pytest.approx(real, rel=0.002)
