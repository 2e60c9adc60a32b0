"""Which kinds of model `fit` can trace: python -m benchmarks.model_sweep [MODEL_TYPE...]

Each type is traced at its default size under three recipes. A second trace at other lengths, and of
all the layers, must predict the same peak: that shows that one short trace serves every shape.
"""

import sys

import transformers

from dataprep import DataprepError
from dataprep.memory.recipe import Recipe
from dataprep.memory.timeline import Timeline
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape

TYPES = """
    llama mistral qwen2 qwen3 gemma gemma2 gemma3_text gemma4_text phi phi3 olmo2 olmo3 granite
    smollm3 cohere cohere2 starcoder2 stablelm falcon glm4 exaone4 gpt2 gpt_neox gptj opt
    bloom xglm mpt mixtral qwen2_moe qwen3_moe olmoe granitemoe phimoe gpt_oss deepseek_v3 glm4_moe
    llama4_text gemma3 gemma4 gemma3n_text qwen2_vl qwen2_5_vl qwen3_vl llava mistral3 lfm2 qwen3_5
    qwen3_next mamba mamba2 jamba bamba falcon_h1 granitemoehybrid nemotron_h recurrent_gemma t5 mt5
    umt5 bart mbart m2m_100 marian pegasus t5gemma longt5
"""
OTHER_PRIMES = (397, 383, 373, 359, 349, 337, 317, 307, 293)
ADAPTED = {"lora_targets": "all-linear", "precision": "bf16", "gradient_checkpointing": True}
RECIPES = [
    Recipe(gpu="3090"),
    Recipe(gpu="3090", method="lora", **ADAPTED),
    Recipe(gpu="3090", method="qlora", **ADAPTED),
]


def outcome(model_type: str) -> str:
    config = transformers.AutoConfig.for_model(model_type)
    shape, gaps = BatchShape(2, 1024, 512 * config.is_encoder_decoder), []
    for recipe in RECIPES:
        spec = recipe.trace_spec(config.to_dict())
        loop = recipe.loop(sharding="none")
        try:
            traces = [trace_pass(spec)]
            if recipe.method == "full":
                traces.append(trace_pass(spec, OTHER_PRIMES, shorten=False))
        except DataprepError as error:
            return f"refused under {recipe.method}: {error}"
        peaks = [sum(Timeline(trace, spec, loop).parts(shape).values()) for trace in traces]
        gaps.append(max(peaks) / min(peaks) - 1)
    return f"traces; the two differ by {max(gaps):.2%}"


if __name__ == "__main__":
    transformers.logging.set_verbosity_error()
    for name in sys.argv[1:] or TYPES.split():
        print(f"{name:18} {outcome(name)}", flush=True)
