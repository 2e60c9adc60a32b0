from itertools import combinations, pairwise, product

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dataprep import DataprepError
from dataprep.options.declarations import BatchOptions
from dataprep.planning.plan import BatchPlan, budget_for
from dataprep.planning.shapes import BatchShape
from dataprep.planning.step_cutting import Bound, best_cut
from tests.planning.test_plan import MAX_LEN, lognormal, plan_of, shape_of


def steps_of(epoch):
    return [[epoch[index] for index in range(*edges)] for edges in pairwise(epoch.step_edges)]


def trained(step):
    return sorted(row for batch in step if not batch.is_filler for row in batch.examples)


@settings(max_examples=300)
@given(
    pairs=st.lists(
        st.tuples(st.integers(1, MAX_LEN), st.integers(1, MAX_LEN)), min_size=1, max_size=50
    ),
    mode=st.sampled_from(["causal", "packed", "seq2seq"]),
    size=st.integers(1, 20),
    max_tokens=st.none() | st.integers(2 * MAX_LEN, 900),
    batch_size=st.none() | st.integers(1, 9),
    multiple=st.sampled_from([1, 8, 64]),
    ranks=st.integers(1, 4),
    accumulation=st.integers(1, 4),
    seed=st.integers(0, 9),
)
def test_steps_are_plain_random_batches_under_the_reported_worst(
    pairs, mode, size, max_tokens, batch_size, multiple, ranks, accumulation, seed
):
    lengths, targets = np.array(pairs, np.int32).T
    targets = targets if mode == "seq2seq" else None
    options = BatchOptions(
        max_tokens=max_tokens,
        batch_size=batch_size,
        rows_per_step=size,
        pad_to_multiple_of=multiple,
        pack=mode == "packed",
        world_size=ranks,
        seed=seed,
    )
    budget = budget_for(options, MAX_LEN, MAX_LEN if mode == "seq2seq" else None)
    plan = BatchPlan(
        {"train": (lengths, targets), "validation": (lengths, targets)}, options, budget
    )
    worst, figures = plan.train.shapes.worst, plan.to_dict()
    assert plan.worst_batch.tokens == worst.tokens <= budget.max_tokens

    def shape(batch):
        own = shape_of(batch.rows, lengths, targets, multiple)
        return BatchShape(own.rows, *map(max, (own.length, own.target_length), batch.pad_to))

    fixed, run = plan.train.fixed_accumulation(seed, 3, accumulation, True), []
    for number in range(3):
        order = np.random.default_rng([seed, number]).permutation(len(pairs)).tolist()
        plain = [sorted(order[at : at + size]) for at in range(0, len(order), size)]
        assert figures["steps_per_epoch"] == len(plain)
        free, of_trainer = (steps_of(plan.train.epoch(seed, number, n)) for n in (1, fixed))
        assert [*map(trained, free)] == [*map(trained, of_trainer)] == plain
        assert all(len(step) == fixed * ranks for step in of_trainer[:-1])
        assert len(of_trainer[-1]) == min(fixed, -(-len(plain[-1]) // ranks)) * ranks
        for step in free + of_trainer:
            assert len(step) % ranks == 0
            for each in map(shape, step):
                assert any(
                    each.rows * each.length <= bound.rows * bound.length
                    and each.rows * each.target_length <= bound.rows * bound.target_length
                    and each.length <= bound.length
                    for bound in plan.train.bound.shapes
                )
                assert each.rows <= (batch_size or size)
        assert ranks > 1 or not any(batch.is_filler for step in free for batch in step)
        run += free
    assert shape(run[0][0]) in plan.train.bound.shapes
    if not plan.train.bound.others:
        assert {shape(batch).length for step in run[:2] for batch in step[:ranks]} == {worst.length}
    first = [batch for step in run[: len(plain)] for batch in step]
    real = lengths.sum() + (0 if targets is None else targets.sum())
    assert figures["batches"] == len(first)
    assert figures["padding_fraction"] == pytest.approx(
        1 - real / sum(shape(b).tokens for b in first)
    )


@given(st.lists(st.integers(1, 50), min_size=3, max_size=9), st.integers(0, 2))
def test_a_step_is_cut_with_the_least_padding(lengths, spare):
    lengths, bound = np.array(sorted(lengths, reverse=True)), Bound(BatchShape(3, 50), 6)

    def cost(edges):
        batches = [(end - start, lengths[start]) for start, end in pairwise(edges)]
        fits = all(rows * length <= 150 and rows <= 6 for rows, length in batches)
        return sum(rows * length for rows, length in batches) if fits else np.inf

    count = min(-(-len(lengths) // 3) + spare, len(lengths))
    cuts = combinations(range(1, len(lengths)), count - 1)
    least = min(cost([0, *inner, len(lengths)]) for inner in cuts)
    assert cost(best_cut(lengths, lengths * 0, bound, count, balance=False)) == least < np.inf


def test_packs_are_made_anew_in_each_epoch():
    plan = plan_of(lognormal(400), 1024, max_tokens=2048, pack=True, rows_per_step=16)
    packs = [
        {frozenset(row) for batch in plan.rows(epoch=epoch) for row in batch if len(row) > 1}
        for epoch in (0, 1)
    ]
    assert len(packs[0]) > 60
    assert not packs[0] & packs[1]


def test_a_long_run_allows_for_any_draw_and_a_short_one_for_its_own():
    lengths = np.r_[np.full(1000, 16), np.full(8, 512)].astype(np.int32)
    schedule = plan_of(lengths, 512, rows_per_step=8)._plan.train
    assert schedule.fixed_accumulation(0, 1, 1, True) <= 3
    assert schedule.fixed_accumulation(0, 10**6, 1, True) == 8


@settings(max_examples=400)
@given(
    pairs=st.lists(
        st.tuples(st.integers(1, MAX_LEN), st.integers(1, MAX_LEN)), min_size=1, max_size=40
    ),
    held_out=st.integers(0, 9),
    mode=st.sampled_from(["causal", "packed", "seq2seq", "opposed"]),
    size=st.integers(1, 50),
    spare=st.integers(0, 20) | st.integers(0, 900),
    ranks=st.integers(1, 4),
    accumulation=st.integers(1, 4),
)
def test_steps_of_any_size_stay_within_the_report_that_knows_no_size(
    pairs, held_out, mode, size, spare, ranks, accumulation
):
    lengths, targets = np.array(pairs, np.int32).T
    if mode == "opposed":  # a long source has a short target
        targets = MAX_LEN + 1 - lengths
    elif mode != "seq2seq":
        targets = None
    splits = {"train": (lengths, targets)}
    if 0 < held_out < len(pairs):
        splits = {
            split: tuple(None if side is None else side[part] for side in (lengths, targets))
            for split, part in (("train", np.s_[held_out:]), ("validation", np.s_[:held_out]))
        }
    costliest = max(shape_of([row], lengths, targets, 8).tokens for row in range(len(pairs)))

    def plan_for(**batching):
        options = BatchOptions(max_tokens=costliest + spare, pack=mode == "packed", **batching)
        target_limit = None if targets is None else MAX_LEN
        return BatchPlan(splits, options, budget_for(options, MAX_LEN, target_limit))

    report, plan = plan_for(world_size=ranks), plan_for(world_size=ranks, rows_per_step=size)
    limit = min(report.worst_batch.tokens, plan_for().worst_batch.tokens, plan.worst_batch.tokens)
    traced = report.widest_steps().bound.shapes  # by `fit`, where it knows no size either
    fixed = plan.train.fixed_accumulation(0, 2, accumulation, True)
    for (split, sides), number in product(splits.items(), range(2)):
        epoch = plan.schedules[split].epoch(0, number, fixed)
        batches = [epoch[index] for index in range(len(epoch))]
        assert set(trained(batches)) == set(range(len(sides[0])))
        for batch in batches:
            own = shape_of(batch.rows, *sides, 8)
            length, target = map(max, (own.length, own.target_length), batch.pad_to)
            assert own.rows * (length + target) <= limit
            assert split != "train" or any(
                own.rows * length <= shape.rows * shape.length
                and own.rows * target <= shape.rows * shape.target_length
                and length <= shape.length
                for shape in traced
            )
        if split == "train":
            assert set(np.diff(epoch.step_edges)[:-1]) <= {fixed * ranks}


def test_an_unknown_split_is_named():
    with pytest.raises(DataprepError, match='no split "test"'):
        plan_of(lognormal(9)).rows("test")
