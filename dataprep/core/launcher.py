"""What torchrun, accelerate or the like say about this process."""

import os
import sys


def launcher_rank() -> tuple[int, int]:
    """This process's rank and the world size. Without a launcher, 0 and 1."""
    distributed = getattr(sys.modules.get("torch"), "distributed", None)
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    if "RANK" in os.environ and "WORLD_SIZE" in os.environ:
        return int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    return 0, 1
