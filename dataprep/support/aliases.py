"""Type aliases that several layers share."""

import os
from collections.abc import Callable
from typing import Any

Json = dict[str, Any]
PathLike = str | os.PathLike[str]
# Called with the stage's name, the input bytes done, the input bytes in all, and the rows done.
Progress = Callable[[str, int, int, int], None]
