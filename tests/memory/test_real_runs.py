"""The measurement that the predictions are held against is itself right."""

import torch

from tests.memory.real_runs import profiled_peak


def test_freeing_an_earlier_runs_tensor_does_not_lower_the_peak():
    left_over = []
    assert profiled_peak(lambda: left_over.append(torch.empty(4000))) == 16_000

    def work():
        left_over.clear()
        torch.empty(5000)
        torch.empty(3000)

    assert profiled_peak(work) == 20_000
