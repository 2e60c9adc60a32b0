import peft
import pytest
import torch
from accelerate import ParallelismConfig

from dataprep import DataprepError
from dataprep.training.checks import leaks, trial
from tests import tiny
from tests.training.harness import make_trainer

PACKED = {"pack": True}


@pytest.fixture
def unlisted(monkeypatch):
    """As if every model were of a type too new for the list."""
    monkeypatch.setattr(leaks, "check_packable", lambda *_, **__: None)


def use_attention(model, name):
    model.config.get_text_config()._attn_implementation_internal = name
    return model


def test_a_model_that_leaks_is_refused_by_name(prepared):
    with pytest.raises(DataprepError, match="In a bamba model"):
        prepared("bamba").loader(pack=True, model=tiny.model("bamba"))


def test_a_model_that_leaks_is_refused_by_trial(prepared, unlisted):
    with pytest.raises(DataprepError, match="logits changed with the example before"):
        prepared("bloom").loader(pack=True, model=tiny.model("bloom"))


@pytest.mark.parametrize("kind", ["lfm2", "bamba", "qwen3_5"])
def test_a_hybrid_that_cannot_run_yet_is_refused_by_its_layers(kind, prepared, unlisted):
    with torch.device("meta"):
        on_meta = tiny.model(kind)
    for model in (on_meta, use_attention(tiny.model(kind), "flash_attention_2")):
        with pytest.raises(DataprepError, match="layers, in which packed examples would see"):
            prepared(kind).loader(pack=True, model=model)


def test_the_trial_runs_once_the_model_can(prepared, unlisted):
    data, model = prepared("bloom"), use_attention(tiny.model("bloom"), "flash_attention_2")
    loader, (trainer, _) = (
        data.loader(pack=True, model=model),
        make_trainer(data, model, batching=PACKED),
    )
    use_attention(model, "eager")  # stands for the move to a GPU
    for start in (lambda: next(iter(loader)), trainer.train):
        with pytest.raises(DataprepError, match="logits changed with the example before"):
            start()


@pytest.mark.parametrize("method", [peft.PromptTuningConfig, peft.PrefixTuningConfig])
def test_prompt_and_prefix_tuning_are_refused(method, prepared):
    data, config = prepared("qwen2"), method(task_type="CAUSAL_LM", num_virtual_tokens=4)
    with pytest.raises(DataprepError, match="Prompt and prefix tuning"):
        data.loader(pack=True, model=peft.get_peft_model(tiny.model("qwen2"), config))
    trainer, _ = make_trainer(
        data, tiny.model("qwen2"), "SFTTrainer", PACKED, {"peft_config": config}
    )
    with pytest.raises(DataprepError, match="Prompt and prefix tuning"):
        trainer.train()


def test_context_parallelism_is_refused(prepared, monkeypatch):
    data, config = prepared("qwen2"), ParallelismConfig(cp_size=2)
    with pytest.raises(DataprepError, match="Under context parallelism"):
        make_trainer(data, tiny.model("qwen2"), batching=PACKED, parallelism_config=config)
    monkeypatch.setenv("PARALLELISM_CONFIG_CP_SIZE", "2")  # as `accelerate launch` sets it
    with pytest.raises(DataprepError, match="Under context parallelism"):
        data.loader(pack=True, model=tiny.model("qwen2"))


def test_packing_without_a_model_is_refused(prepared):
    with pytest.raises(DataprepError, match="Pass model=model"):
        prepared("qwen2").loader(pack=True)


def test_the_trial_gives_flash_attention_16_bits(prepared, monkeypatch):
    """The weights are in fp32, as under bf16=True, whose autocast isn't on yet."""
    seen, model = set(), tiny.model("qwen2")
    for module in (trial, leaks):
        monkeypatch.setattr(module, "uses_flash_attention", lambda _: True)
    monkeypatch.setattr(trial, "can_run", lambda _: True)
    attention = model.model.layers[0].self_attn
    attention.q_proj.register_forward_hook(lambda _, __, query: seen.add(query.dtype))
    prepared("qwen2").loader(pack=True, model=model)
    assert seen == {torch.bfloat16}
