"""Every use of torch's private interfaces."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode

TESTED_VERSIONS = ("2.13",)
_aten = torch.ops.aten


def version_notice() -> str | None:
    if ".".join(torch.__version__.split(".")[:2]) in TESTED_VERSIONS:
        return None
    return (
        f"The prediction uses private parts of torch, and is tested with "
        f"{', '.join(TESTED_VERSIONS)}, not {torch.__version__}. Confirm it with preflight."
    )


def fake_tensors() -> Any:
    """A mode in which tensors have shapes and no data. They stay on the CPU: a fake CUDA device
    aborts on a CPU build."""
    return FakeTensorMode(allow_non_fake_inputs=True)


def math_attention(
    query: Any, key: Any, value: Any, mask: Any, dropout: float, is_causal: bool, **options: Any
) -> Any:
    return _aten._scaled_dot_product_attention_math(
        query, key, value, mask, dropout, is_causal, **options
    )[0]


def is_softmax_backward(operator: Any) -> bool:
    return bool(operator is _aten._softmax_backward_data.default)


def is_in_backward() -> bool:
    return bool(torch._C._current_graph_task_id() != -1)


def sums_gradients(operator: Any) -> bool:
    """Whether autograd is adding two gradients. Outside a dispatch mode, it adds in place."""
    return operator is _aten.add.Tensor and is_in_backward() and not torch.is_grad_enabled()


def storage_key(tensor: Any) -> int:
    return int(tensor.untyped_storage()._cdata)


class StorageWatcher(TorchDispatchMode):
    """Reports each new storage with the operator that made it. What `on_new` returns is called
    when that storage is freed. torch's own MemTracker fails on frozen parameters."""

    def __init__(
        self, known: Iterable[Any], on_new: Callable[[Any, Any, Any], Callable[[], None]]
    ) -> None:
        super().__init__()
        self._live = {storage_key(tensor) for tensor in known}
        self._on_new = on_new

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **kwargs or {})
        for tensor in result if isinstance(result, tuple | list) else (result,):
            if isinstance(tensor, torch.Tensor) and (key := storage_key(tensor)) not in self._live:
                self._live.add(key)
                on_free = self._on_new(tensor, operator, args)
                weakref.finalize(tensor.untyped_storage(), self._freed, key, on_free).atexit = False
        return result

    def _freed(self, key: int, on_free: Callable[[], None]) -> None:
        self._live.discard(key)
        on_free()
