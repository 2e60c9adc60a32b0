"""A base model, as Qwen's: its template ends a turn with <|im_end|>, which is not its EOS."""

import copy
from pathlib import Path

import peft
import pytest
import torch
import transformers
import trl

from dataprep import DataprepError
from tests import tiny
from tests.helpers import dialog
from tests.training.harness import arguments

END_OF_TEXT, END_OF_TURN = 0, 2
PAIRS = [("where is it", "on the way"), ("hello", "hello there")] * 4
FAST = {"max_steps": 60, "learning_rate": 1e-2, "lr_scheduler_type": "constant"}


@pytest.fixture(scope="module")
def base_tokenizer(tokenizers):
    tokenizer = copy.deepcopy(tokenizers["chatml"])
    tokenizer.eos_token = "<|endoftext|>"
    return tokenizer


@pytest.fixture(scope="module")
def data(build, base_tokenizer):
    return build(PAIRS, tokenizer=base_tokenizer)


def base_model(**changes):
    """Its output rows are long enough for an adapter to reach any token but the unused one."""
    model = tiny.model("qwen2", eos_token_id=END_OF_TEXT, **changes)
    with torch.no_grad():
        model.lm_head.weight.mul_(20)[END_OF_TURN] = 0
    return model


def lora(**settings):
    return peft.LoraConfig(task_type="CAUSAL_LM", target_modules="all-linear", **settings)


def answer(model, tokenizer):
    asked = [{"role": "user", "content": "where is it"}]
    inputs = tokenizer.apply_chat_template(asked, add_generation_prompt=True, return_tensors="pt")
    ids = model.generate(**inputs, max_new_tokens=30)
    return tokenizer.decode(ids[0, inputs["input_ids"].shape[1] :])


@pytest.mark.parametrize(
    ("options", "end"),
    [({}, "<|im_end|>"), ({"prompt_format": "Q: {prompt}\nA:\n"}, "<|endoftext|>")],
)
def test_a_model_trained_by_the_readme_answers_and_stops(options, end, build, base_tokenizer):
    data = build(PAIRS, tokenizer=base_tokenizer, **options)
    model, args = base_model(), arguments(**FAST)
    trainer = transformers.Trainer(model=model, args=args, **data.trainer_kwargs(model, args))
    trainer.train()
    trainer.save_model("saved")
    model = transformers.AutoModelForCausalLM.from_pretrained("saved")
    assert answer(model, transformers.AutoTokenizer.from_pretrained("saved")) == f"on the way{end}"


@pytest.mark.parametrize("is_tied", [False, True])
def test_an_adapter_that_cannot_learn_the_token_is_refused_with_a_way_out(is_tied, data):
    def train(config):
        base_model(tie_word_embeddings=is_tied).save_pretrained("base")
        model = transformers.AutoModelForCausalLM.from_pretrained("base")
        args = arguments(trl.SFTConfig, **FAST, gradient_checkpointing=False)
        keywords = data.trainer_kwargs(model, args, tokenizer=data.tokenizer())
        trainer = trl.SFTTrainer(
            model, args, processing_class=data.tokenizer(), peft_config=config, **keywords
        )
        trainer.train()
        return trainer

    with pytest.raises(DataprepError, match=r'never stop.*Add modules_to_save=\["lm_head"\]'):
        train(lora())
    trainer = train(lora(modules_to_save=["lm_head"]))
    trainer.save_model("adapter")
    trainer.model.merge_and_unload().save_pretrained("merged")
    adapted = peft.AutoPeftModelForCausalLM.from_pretrained("adapter")
    adapted.generation_config = transformers.GenerationConfig.from_pretrained("adapter")
    for model in (adapted, transformers.AutoModelForCausalLM.from_pretrained("merged")):
        assert answer(model, data.tokenizer()) == "on the way<|im_end|>"


def test_every_way_into_training_adds_the_token_or_refuses(data):
    def by_model_init(model):
        args = arguments(max_steps=1)
        keywords = data.trainer_kwargs(base_model(), args)
        transformers.Trainer(model_init=lambda: model, args=args, **keywords).train()

    for start in (
        lambda model: data.trainer_kwargs(model, arguments()),
        lambda model: data.loader(model=model),
        lambda model: data.collator(model=model),
        by_model_init,
    ):
        start(model := base_model())
        assert model.generation_config.eos_token_id == [END_OF_TEXT, END_OF_TURN]
        for config in (lora(), lora(trainable_token_indices={"lm_head": [7]})):
            with pytest.raises(DataprepError, match=r"end in <\|im_end\|>"):
                start(peft.get_peft_model(base_model(), config))


def test_an_adapter_trains_where_the_model_writes_the_token_or_is_random(data, build):
    instruct, args = base_model(), arguments(**FAST)
    transformers.Trainer(instruct, args, **data.trainer_kwargs(instruct, args)).train()
    unlisted, listed = copy.deepcopy(instruct), base_model()
    unlisted.generation_config.eos_token_id = END_OF_TEXT
    listed.generation_config.eos_token_id = [END_OF_TEXT, END_OF_TURN]
    with_its_eos = build(PAIRS)  # by a tokenizer whose EOS is <|im_end|>
    random = tiny.model("qwen2", eos_token_id=END_OF_TEXT)
    by_format = base_model()
    build(PAIRS, tokenizer=data.tokenizer(), prompt_format="{prompt}:").trainer_kwargs(
        peft.get_peft_model(by_format, lora()), arguments()
    )
    assert by_format.generation_config.eos_token_id == END_OF_TEXT
    for folder, model in ((data, unlisted), (data, listed), (with_its_eos, random)):
        folder.trainer_kwargs(peft.get_peft_model(model, lora()), arguments())
        assert model.generation_config.eos_token_id == [END_OF_TEXT, END_OF_TURN]
    # A trained model that never writes the token is a base model, whatever the tokenizer's EOS is.
    with torch.no_grad():
        instruct.lm_head.weight[END_OF_TURN] *= -1
    base = copy.deepcopy(instruct)
    base.generation_config.eos_token_id = END_OF_TEXT
    with pytest.raises(DataprepError, match="never stop generating"):
        with_its_eos.trainer_kwargs(peft.get_peft_model(base, lora()), arguments())


@pytest.mark.parametrize("options", [{"train_on": "all"}, {"max_len": 40}])
def test_the_token_is_found_in_whole_and_in_cut_rows(options, build, base_tokenizer):
    rows = [dialog("a", "b"), dialog("a", "b", "c", "d"), *[dialog("a", "the order " * 40)] * 5]
    model = base_model()
    build(rows, tokenizer=base_tokenizer, **options).loader(model=model)
    assert model.generation_config.eos_token_id == [END_OF_TEXT, END_OF_TURN]


def test_an_adapter_that_needs_no_stop_token_is_saved_as_peft_saves_it(build):
    model, args = tiny.model("qwen2", eos_token_id=END_OF_TURN), arguments()
    model = peft.get_peft_model(model, lora())
    transformers.Trainer(model, args, **build(PAIRS).trainer_kwargs(model, args)).save_model("out")
    assert not Path("out/generation_config.json").exists()
