"""One of two real ranks. It measures each case's peak, and writes them to RANK.json."""

import json
from pathlib import Path

import torch
from torch.distributed.fsdp import fully_shard

from dataprep.memory.recipe import TrainingLoop
from dataprep.memory.tracing.fake_model import build_model, stacks
from dataprep.planning.shapes import BatchShape
from tests.memory.real_runs import bytes_of, profiled_peak, spec_of, two_steps

# The tokens are few enough that the weights, the gradients and their copies are much of the peak.
SHAPE = BatchShape(2, 192)
CASES = {
    f"{sharding}-{kind}-{method}-{accumulation}": (
        spec_of(kind, method=method),
        TrainingLoop(sharding=sharding, world_size=2, accumulation=accumulation),
    )
    for sharding in ("ddp", "fsdp")
    for kind, method, accumulation in (
        ("llama", "full", 1),
        ("qwen2", "full", 2),
        ("llama", "lora", 1),
    )
}
CASES["fsdp-without-resharding"] = (
    spec_of("llama", {"num_hidden_layers": 6}),
    TrainingLoop(sharding="fsdp", world_size=2, reshards_after_forward=False),
)


def unseen_copy(tensor):
    """In numpy's memory, which the profiler doesn't count."""
    return torch.from_numpy(tensor.numpy().copy())


# NCCL gathers and reduces in the buffers that it is given. Gloo makes copies, and frees them on a
# thread that the profiler doesn't watch. These do the same work, and allocate as NCCL does.
def all_gather(output, input, group, **_):
    whole = unseen_copy(output).zero_()
    whole.chunk(2)[group.rank()].copy_(input)
    torch.distributed.all_reduce(whole, group=group)
    output.copy_(whole)


def reduce_scatter(output, input, group, op, **_):
    whole = unseen_copy(input)
    torch.distributed.all_reduce(whole, op, group=group)
    output.copy_(whole.chunk(2)[group.rank()])


def average_bucket(_, bucket):
    total = unseen_copy(bucket.buffer())
    torch.distributed.all_reduce(total)
    done = torch.futures.Future()
    done.set_result(bucket.buffer().copy_(total).div_(2))
    return done


def peak_under_ddp(model, loop):
    def work():
        wrapped = torch.nn.parallel.DistributedDataParallel(model, init_sync=False)
        wrapped.register_comm_hook(None, average_bucket)
        two_steps(
            wrapped,
            loop,
            SHAPE,
            lambda is_last: setattr(wrapped, "require_backward_grad_sync", is_last),
        )

    return bytes_of(model) + profiled_peak(work)


def peak_under_fsdp(model, loop):
    """With the units that accelerate makes."""
    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (2,))
    [layers] = stacks(model)
    is_tied = model.config.tie_word_embeddings
    for unit in [*layers] if is_tied else [model.get_input_embeddings(), *layers]:
        fully_shard(unit, mesh=mesh, reshard_after_forward=loop.reshards_after_forward)
    fully_shard(model, mesh=mesh)
    return bytes_of(model) + profiled_peak(
        lambda: two_steps(model, loop, SHAPE, model.set_requires_gradient_sync)
    )


if __name__ == "__main__":
    torch.distributed.init_process_group("gloo")
    torch.distributed.all_gather_single = all_gather
    torch.distributed.reduce_scatter_single = reduce_scatter
    measure = {"ddp": peak_under_ddp, "fsdp": peak_under_fsdp}
    peaks = {
        name: int(measure[loop.sharding](build_model(spec), loop))
        for name, (spec, loop) in CASES.items()
    }
    Path(f"{torch.distributed.get_rank()}.json").write_text(json.dumps(peaks))
    torch.distributed.destroy_process_group()
