import pytest
import torch

from tests.helpers import on_two_ranks
from tests.training.limiting.runs import Run, assert_same_run
from tests.training.limiting.two_ranks import CASES, can_run


@pytest.fixture(scope="module")
def ranks(tmp_path_factory):
    cwd = tmp_path_factory.mktemp("ranks")
    on_two_ranks("tests.training.limiting.two_ranks", cwd=cwd)
    return [torch.load(cwd / f"{number}.pt") for number in range(2)]


@pytest.mark.parametrize("case", CASES)
def test_two_ranks_train_as_without_limit_and_sync_no_more(case, ranks):
    if not can_run(case):
        pytest.skip("this trl's DPOTrainer has batches of another form")
    for seen in ranks:
        (limited, syncs), (stock, stock_syncs) = seen[case]
        assert_same_run(Run(**limited), Run(**stock), budget=CASES[case][0])
        assert len(limited["passes"]) > len(stock["passes"])
        assert syncs == stock_syncs > 0


def test_a_loss_that_counts_the_tokens_of_other_ranks_is_refused(ranks):
    for seen in ranks:
        assert "depends on the rows of the other ranks" in seen["refusal"]
