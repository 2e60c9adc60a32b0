"""Import torch, which only the `train` extra installs."""

from typing import Any

from dataprep.errors import DataprepError


def require_torch() -> Any:
    try:
        import torch
    except ImportError:
        raise DataprepError(
            'This needs PyTorch. In a clone of dataprep, run: pip install ".[train]"'
        ) from None
    return torch
