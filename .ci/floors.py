"""Print pip constraints that hold each dependency to its floor in pyproject.toml."""

import re
import tomllib
from itertools import chain
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text("utf-8"))[
    "project"
]
requirements = list(chain(project["dependencies"], *project["optional-dependencies"].values()))
for requirement in requirements:
    if floor := re.match(r"([\w.-]+)>=([\w.]+)", requirement):
        name, version = floor.groups()
        # The tests pin torch, and that pin wins.
        if not any(other.startswith(f"{name}==") for other in requirements):
            print(f"{name}=={version}")
