"""Tell training, validation and test files apart by their names."""

import re
from collections.abc import Sequence
from pathlib import PurePath

SPLIT_NAMES = ("train", "validation", "test")
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "tests", "testing"), "test"),
}
# Words that may stand beside a split's name and say nothing else, as in "test-00000-of-00002".
_FILLERS = {"of", "set", "data", "split", "part"}


def standard_name(name: str) -> str:
    return _SPLITS.get(name.casefold(), name)


def _named(path: PurePath) -> tuple[str | None, bool]:
    """The split that a path names, and whether that is all its name says. A folder's name wins."""
    for folder in path.parts[:-1]:
        if folder.casefold() in _SPLITS:
            return _SPLITS[folder.casefold()], True
    stem = re.sub(r"\.\w+(\.(gz|zstd?))?$", "", path.name, flags=re.I)
    spaced = re.sub(
        r"(?i)(?<=[a-z])(data)?(set)?\b", " ", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", stem)
    )
    words = [word for word in re.findall(r"[^\W\d]+", spaced.casefold()) if word not in _FILLERS]
    found = [_SPLITS[word] for word in words if word in _SPLITS]
    return (found[-1] if found else None), len(words) == 1


def names_training(paths: Sequence[PurePath]) -> bool:
    return any(_named(path)[0] == "train" for path in paths)


def splits_of(paths: Sequence[PurePath]) -> list[str]:
    """Each file's split, and "train" for one that names none. "unit_test_questions.csv" names one
    only beside a file that is named for training."""
    named = [_named(path) for path in paths]
    has_train = names_training(paths)
    return [split if split and (is_sure or has_train) else "train" for split, is_sure in named]
