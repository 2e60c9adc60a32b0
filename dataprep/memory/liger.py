"""What `use_liger_kernel` replaces in each type of model, by the defaults of Liger 0.8.2.

Liger leaves a type that it doesn't know as it is, and keeps its fused loss off for Granite. Such a
model has no entry, and is predicted without Liger.
"""

# The names of Liger's own keywords, which `liger_kernel_config` can turn off.
FUSED_LOSS = "fused_linear_cross_entropy"
NORMS, GATES, ROTATIONS = "rms_norm", "swiglu", "rope"

_MODEL_TYPES = {
    (NORMS, GATES, ROTATIONS): (
        "exaone4 hunyuan_v1_dense hunyuan_v1_moe llama llama4 llama4_text ministral mistral "
        "mixtral mllama olmo2 olmo3 phi3 qwen2 qwen2_vl qwen2_vl_text qwen2_5_vl qwen2_5_vl_text "
        "qwen3 qwen3_moe qwen3_vl_moe qwen3_vl_moe_text smollm3"
    ),
    (NORMS, ROTATIONS): "gemma gemma2 gemma3 gemma3_text gpt_oss paligemma qwen3_vl qwen3_vl_text",
    (NORMS, GATES): "glm4 glm4v glm4v_moe",
    (NORMS,): "deepseek_v4 gemma4 gemma4_text internvl smolvlm",
    (): "llava nemotron",
}


def kernels_for(model_type: str | None) -> tuple[str, ...]:
    for layers, model_types in _MODEL_TYPES.items():
        if model_type in model_types.split():
            return FUSED_LOSS, *layers
    return ()
