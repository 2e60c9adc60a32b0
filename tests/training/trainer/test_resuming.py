import json
import shutil
from pathlib import Path

import pytest
import torch

import dataprep
from dataprep import DataprepError
from tests import tiny
from tests.helpers import random_pairs
from tests.training.harness import FILL, PLAIN_SGD, make_trainer
from tests.training.oracle import BUDGET, assert_same_training, weights

SAVING = {"save_strategy": "steps", "save_steps": 2}


def train(data, batching=FILL, checkpoint=None, **arguments):
    """Five steps, which leave checkpoints after the second and the fourth."""
    arguments = {**SAVING, **PLAIN_SGD, "max_steps": 5, **arguments}
    trainer, _ = make_trainer(data, tiny.model("qwen2"), batching=batching, **arguments)
    trainer.train(resume_from_checkpoint=checkpoint and f"run/checkpoint-{checkpoint}")
    return weights(trainer.model)


@pytest.mark.parametrize("batching", [FILL, {"rows_per_step": 8}])
def test_resuming_in_the_second_epoch_gives_the_same_weights(batching, prepared):
    data, found = prepared("qwen2"), []
    steps = data.plan(max_tokens=BUDGET, **batching).to_dict()["steps_per_epoch"]
    steps = steps if batching != FILL else -(-steps // 2)
    options = {**SAVING, "gradient_accumulation_steps": 2, "save_steps": steps + 2}
    for checkpoint in (None, f"run/checkpoint-{steps + 2}"):
        model = tiny.model("qwen2", attention_dropout=0.1)
        trainer, recorder = make_trainer(data, model, batching=batching, **options)
        trainer.train(resume_from_checkpoint=checkpoint)
        found.append(weights(model))
    assert len(recorder.gradients) == 2 * steps - 2
    assert torch.equal(*found)


def test_a_checkpoint_of_other_steps_is_refused_with_what_differs(prepared, build):
    data = prepared("qwen2")
    expected = train(data)
    for batching, arguments, said in (
        ({**FILL, "max_tokens": 512}, {}, "max_tokens was 256 and is 512"),
        (FILL, {"data_seed": 3}, "seed was 0 and is 3"),
        ({**FILL, "pack": True}, {}, "pack was False and is True"),
        ({"rows_per_step": 8}, {}, 'rows_per_step was "fill" and is 8'),
        (FILL, {"gradient_accumulation_steps": 2}, "gradient_accumulation_steps was 1 and is 2"),
    ):
        with pytest.raises(DataprepError, match=said):
            train(data, batching, checkpoint=2, **arguments)
    with pytest.raises(DataprepError, match="training rows have changed"):
        train(build(random_pairs(60, seed=1, longest=25), max_len=90, val_size=0.2), checkpoint=2)
    moved = dataprep.load(shutil.copytree(data.path, "moved"))
    options = {"checkpoint": 2, "restore_callback_states_from_checkpoint": True}
    assert torch.equal(train(moved, **options), expected)
    path = Path("run/checkpoint-4/trainer_state.json")
    path.write_text(path.read_text().replace('"world_size": 1', '"world_size": 2'))
    with pytest.raises(DataprepError, match="world_size was 2 and is 1"):
        train(data, checkpoint=4)


def test_with_rows_per_step_the_budget_may_change(prepared):
    data, start = prepared("qwen2"), weights(tiny.model("qwen2"))
    expected = train(data, {"rows_per_step": 8, "max_tokens": 400})
    resumed = train(data, {"rows_per_step": 8, "max_tokens": 100}, checkpoint=2)
    assert_same_training(resumed, expected, start)
    with pytest.raises(DataprepError, match="rows_per_step was 8 and is 4"):
        train(data, {"rows_per_step": 4}, checkpoint=2)


def test_a_checkpoint_with_no_record_of_its_plan_is_held_to_its_length(prepared):
    data, path = prepared("qwen2"), Path("run/checkpoint-2/trainer_state.json")
    expected, state = train(data), json.loads(path.read_text())
    del state["stateful_callbacks"]["DataprepCallback"]
    path.write_text(json.dumps(state))
    assert torch.equal(train(data, checkpoint=2, data_seed=None), expected)
    with pytest.raises(DataprepError, match="another number of steps"):
        train(data, {**FILL, "max_tokens": 512}, checkpoint=2)
    with pytest.raises(DataprepError, match=r'no record.*rows_per_step="fill"'):
        train(data, {}, checkpoint=2)


@pytest.mark.parametrize("batching", [FILL, {"rows_per_step": 16, "max_tokens": 150}])
def test_a_checkpoint_from_before_args_seed_counted_resumes_in_its_own_order(batching, prepared):
    """Such a checkpoint has the seed 0, and no `args_seed`, while `args.seed` is 42."""
    data, path = prepared("qwen2"), Path("run/checkpoint-2/trainer_state.json")
    expected, state = train(data, batching), json.loads(path.read_text())
    del state["stateful_callbacks"]["DataprepCallback"]["attributes"]["args_seed"]
    path.write_text(json.dumps(state))
    if batching == FILL:
        with pytest.raises(DataprepError, match='Pass rows_per_step="fill" to trainer_kwargs, or'):
            train(data, {}, checkpoint=2, data_seed=None)
    for checkpoint in (2, 4):  # the resumed run writes the second anew
        assert torch.equal(train(data, batching, checkpoint, data_seed=None), expected)
    assert not torch.equal(train(data, batching, data_seed=None), expected)
    with pytest.raises(DataprepError, match="seed was 42 and is 7"):
        train(data, batching, checkpoint=2, data_seed=None, seed=7)
