import json
from collections import Counter
from dataclasses import replace

import pytest
import torch
from transformers.integrations.accelerate import _get_device_map

from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.state.split import placement
from dataprep.memory.timeline import Timeline
from dataprep.memory.trace import TraceSpec
from dataprep.memory.tracing.fake_model import build_model
from dataprep.memory.tracing.tracer import trace_pass
from dataprep.planning.shapes import BatchShape
from tests.helpers import ROOT, on_two_ranks
from tests.memory.real_runs import predicted_peak, spec_of
from tests.memory.two_ranks import CASES, SHAPE


@pytest.fixture(scope="module")
def real_peaks(tmp_path_factory):
    cwd = tmp_path_factory.mktemp("ranks")
    on_two_ranks("tests.memory.two_ranks", cwd=cwd)
    return [json.loads((cwd / f"{rank}.json").read_text()) for rank in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_within_two_percent_of_two_real_ranks(case, real_peaks):
    spec, loop = CASES[case]
    predicted = predicted_peak(spec, loop, SHAPE)
    print([f"error {predicted / peaks[case] - 1:+.4f}" for peaks in real_peaks])
    assert [peaks[case] for peaks in real_peaks] == pytest.approx([predicted] * 2, rel=0.02)


@pytest.mark.parametrize(("sharding", "whole_bytes"), [("zero2", 2), ("zero3", 0)])
def test_zero_shares_what_its_paper_says(sharding, whole_bytes):
    """Of 16 bytes a weight, ZeRO-2 shares 14 and ZeRO-3 all. The update needs 4 more at once."""
    spec = spec_of("llama", precision="bf16")
    trace, loop = trace_pass(spec), TrainingLoop(sharding=sharding, bucket_elements=1000)
    two, four = (
        Timeline(trace, spec, replace(loop, world_size=ranks)).parts(BatchShape(2, 8))
        for ranks in (2, 4)
    )
    assert two["optimizer"] == 2 * four["optimizer"] == pytest.approx(6 * trace.count(), rel=0.01)
    shared = (two["weights"] - four["weights"]) * 4
    assert shared == pytest.approx((2 - whole_bytes) * trace.count(), rel=0.01)


@pytest.mark.parametrize("gpus", [2, 4])
@pytest.mark.parametrize("name", ["qwen2.5-7b", "polyglot-ko-12.8b"])
def test_a_split_places_the_layers_as_transformers_does(name, gpus):
    config = json.loads((ROOT / f"examples/configs/{name}.json").read_text())
    spec = TraceSpec(config=config, precision="bf16")
    with torch.device("meta"):
        model = build_model(spec)
    theirs = _get_device_map(model, "auto", dict.fromkeys(range(gpus), 24 * 2**30), None)
    layers = [gpu for module, gpu in theirs.items() if module.rpartition(".")[2].isdigit()]
    ours = placement(trace_pass(spec), TrainingLoop(sharding="split", world_size=gpus))
    assert Counter(ours[1:-1]) == Counter(layers)


def test_the_parts_of_a_split_model_make_the_whole():
    spec, shape = spec_of("llama", {"num_hidden_layers": 8}, cuda=True), BatchShape(2, 512)
    trace, loop = trace_pass(spec), TrainingLoop(sharding="split", world_size=2)
    first, last = (Timeline(trace, spec, loop, gpu).parts(shape) for gpu in range(2))
    whole = Timeline(trace, spec, TrainingLoop()).parts(shape)
    for part in ("weights", "optimizer"):
        assert min(first[part], last[part]) > 0
        assert first[part] + last[part] == whole[part]
    assert first["logits"] < last["logits"]
