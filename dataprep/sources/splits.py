"""Tell training, validation and test files apart by their names."""

import re
from collections.abc import Sequence
from pathlib import PurePath

_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev", "eval", "evaluation"), "validation"),
    **dict.fromkeys(("test", "tests", "testing", "holdout", "heldout"), "test"),
}
# Words that may stand beside a split's name and say nothing else, as in "test-00000-of-00002".
_FILLERS = {"of", "set", "data", "split", "part"}


def standard_name(name: str) -> str:
    return _SPLITS.get(name.casefold(), name)


def split_of_cell(cell: str) -> str | None:
    """The split that a cell of a split column names, as "test_sft" and "test-2" name "test"."""
    first_word = re.split(r"[\W\d_]", cell)[0]
    return _SPLITS.get(first_word.casefold())


def _stem(path: PurePath) -> str:
    return re.sub(r"\.\w+(\.(gz|zstd?))?$", "", path.name, flags=re.I)


def _named(path: PurePath) -> tuple[str | None, bool]:
    """The split that a path names, and whether that is all its name says. A folder's name wins."""
    for folder in path.parts[:-1]:
        if folder.casefold() in _SPLITS:
            return _SPLITS[folder.casefold()], True
    stem = _stem(path)
    spaced = re.sub(
        r"(?i)(?<=[a-z])(data)?(set)?\b", " ", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", stem)
    )
    words = [word for word in re.findall(r"[^\W\d]+", spaced.casefold()) if word not in _FILLERS]
    found = [_SPLITS[word] for word in words if word in _SPLITS]
    # After "train", the other words tell what the rows are about: "train_unit_tests".
    if found and _SPLITS.get(words[0]) == "train":
        is_topic = words[-1] in ("tests", "testing") or words[-2:] == ["unit", "test"]
        if is_topic or words[-1] not in _SPLITS:
            return "train", len(words) == 1
    return (found[-1] if found else None), len(words) == 1


def names_training(paths: Sequence[PurePath]) -> bool:
    return any(_named(path)[0] == "train" for path in paths)


def splits_of(paths: Sequence[PurePath]) -> list[str]:
    """Each file's split, and "train" for one that names none. "unit_test_questions.csv" names one
    only beside a file that is named for training, and "faq_test.csv" also beside "faq.csv"."""
    has_train = names_training(paths)
    stems = {_stem(path).casefold() for path in paths}
    splits = []
    for path in paths:
        split, is_sure = _named(path)
        suffixed = re.fullmatch(r"(.+)[-_. ]([a-z]+)", _stem(path).casefold())
        if suffixed and suffixed[1] in stems and suffixed[2] in _SPLITS:
            is_sure = True
        splits.append(split if split and (is_sure or has_train) else "train")
    return splits
