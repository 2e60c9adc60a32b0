"""One rank of two, as a script: it runs each case with and without `limit`, and saves the runs."""

from contextlib import contextmanager

import torch
import trl
from accelerate import DistributedType, FullyShardedDataParallelPlugin, PartialState
from packaging.version import Version
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook

import dataprep
from tests.training import custom_losses as custom
from tests.training.limiting import runs
from tests.training.limiting.test_same_run import LORA, CallsSuper

# Two steps, of which the second is short.
TWO_RANKS = {"ddp_backend": "gloo", "per_device_eval_batch_size": 4}
# Both ranks have rows of their own in the last batch. Otherwise trl drops one rank's metrics there.
FULL_EVALUATION = {**TWO_RANKS, "per_device_eval_batch_size": 5}
# From trl 1.15, limit lets trl compute its metrics, so they match in a partial last batch too.
TRL_ARGUMENTS = TWO_RANKS if Version(trl.__version__) >= Version("1.15") else FULL_EVALUATION
# Tight, so that the ranks need different numbers of pieces.
CASES = {
    "ddp": (48, lambda: runs.plain_trainer(**TWO_RANKS)),
    "ddp, own mean": (
        48,
        lambda: runs.plain_trainer(None, runs.subclass(custom.OwnMean), **TWO_RANKS),
    ),
    "ddp, dpo": (96, lambda: runs.trl_trainer("DPO", keywords=LORA, **TRL_ARGUMENTS)),
    "ddp, reward subclass": (96, lambda: runs.trl_trainer("Reward", CallsSuper, **FULL_EVALUATION)),
    "fsdp": (48, lambda: with_fsdp(runs.plain_trainer(**TWO_RANKS))),
    "fsdp, sft": (48, lambda: with_fsdp(runs.trl_trainer("SFT", **TRL_ARGUMENTS))),
}


def can_run(case):
    return "dpo" not in case or not trl.__version__.startswith("0.")


class MeanOfAllRanks:
    def compute_loss(self, model, inputs, return_outputs=False, num_items_in_batch=None):
        tokens = (inputs["labels"][:, 1:] >= 0).sum()
        torch.distributed.all_reduce(tokens)
        return custom.cross_entropy(model(**inputs), inputs["labels"], "sum") / tokens


def with_fsdp(trainer):
    """accelerate turns FSDP on only for GPUs, though its code for FSDP2 runs on gloo too."""
    state = trainer.accelerator.state
    state.distributed_type = PartialState().distributed_type = DistributedType.FSDP
    state.fsdp_plugin = FullyShardedDataParallelPlugin(
        fsdp_version=2, auto_wrap_policy="transformer_based_wrap", reshard_after_forward=True
    )
    trainer.is_fsdp_enabled = True
    return trainer


def whole_weights(model):
    tensors = (p.full_tensor() if hasattr(p, "full_tensor") else p for p in model.parameters())
    return torch.cat([tensor.detach().flatten() for tensor in tensors])


@contextmanager
def counting_syncs(trainer):
    """Yields a list that gets an item each time the ranks reduce some gradients."""
    syncs, prepare = [], trainer.accelerator.prepare_model
    reduce_scatter = torch.distributed.reduce_scatter_single

    def on_bucket(state, bucket):
        syncs.append(bucket.index())
        return allreduce_hook(state, bucket)

    def prepare_model(*args, **keywords):
        model = prepare(*args, **keywords)
        if isinstance(model, torch.nn.parallel.DistributedDataParallel):
            model.register_comm_hook(None, on_bucket)
        return model

    def counted(*args, **keywords):
        syncs.append(0)
        return reduce_scatter(*args, **keywords)

    trainer.accelerator.prepare_model = prepare_model
    torch.distributed.reduce_scatter_single = counted
    yield syncs
    torch.distributed.reduce_scatter_single = reduce_scatter


def run(make, budget):
    trainer = make()
    with counting_syncs(trainer) as syncs:
        found = runs.run(trainer, budget, weights=whole_weights)
    return vars(found), len(syncs)


def refusal():
    trainer = runs.plain_trainer(None, runs.subclass(MeanOfAllRanks), **TWO_RANKS)
    try:
        dataprep.limit(trainer, 96).train()
    except dataprep.DataprepError as error:
        return str(error)
    return ""


if __name__ == "__main__":
    with runs.quick_and_quiet():
        seen = {"refusal": refusal()}
        for name, (budget, make) in CASES.items():
            if can_run(name):
                seen[name] = run(make, budget), run(make, None)
    torch.save(seen, f"{torch.distributed.get_rank()}.pt")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()
