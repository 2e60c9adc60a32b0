"""Tell the files that dataprep wrote into a prepared folder from those that the user put there."""

import os
import re
from collections.abc import Callable, Iterable
from pathlib import Path

from dataprep.errors import DataprepError
from dataprep.store import manifest
from dataprep.store.files import checksum

# For a folder whose manifest can't be read.
_USUAL_NAME = re.compile(
    r"(train|validation)/(\d{6,}\.arrow|state\.json|dataset_info\.json)|ledger/\d{6,}\.parquet"
    r"|tokenizer/(tokenizer(_config)?\.json|chat_template\.jinja)|dataset_dict\.json"
)
_TEMPLATE = f"{manifest.TOKENIZER_FOLDER}/chat_template.jinja"
# What `datasets` and trl derive from the shards, and leave beside them.
_CACHE = re.compile(r"(train|validation)/cache-[0-9a-f]+(_\d+_of_\d+)?\.arrow")


def _own_names(folder: Path) -> Callable[[str], bool]:
    try:
        listed = manifest.Manifest.read(folder).files
    except DataprepError:
        return lambda name: name == manifest.NAME or bool(_USUAL_NAME.fullmatch(name))
    template = folder / _TEMPLATE
    if template.is_file() and checksum(template) != listed.get(_TEMPLATE):  # the user's edit
        listed = {name: value for name, value in listed.items() if name != _TEMPLATE}
    return lambda name: name == manifest.NAME or name in listed or bool(_CACHE.fullmatch(name))


def refuse_own_files(folder: Path, inputs: Iterable[Path]) -> None:
    """Raise if an input is one of the files that a build into the folder would replace."""
    inside = {p: p.relative_to(folder).as_posix() for p in inputs if p.is_relative_to(folder)}
    is_own = _own_names(folder) if inside else bool
    for path, name in inside.items():
        if name in manifest.FOLDERS or is_own(name):
            raise DataprepError(
                f"{path} is an input, and this build would replace it. Name another --out."
            )


def move_users_files(old: Path, new: Path) -> None:
    """Move all that dataprep didn't write from one folder to the same place in another."""
    is_own = _own_names(old)

    def move(folder: Path) -> None:
        for entry in sorted(folder.iterdir()):
            name = entry.relative_to(old).as_posix()
            is_folder = entry.is_dir() and not entry.is_symlink()
            if is_folder and (name in manifest.FOLDERS or (new / name).is_dir()):
                move(entry)
            elif not is_own(name):
                target = new / name
                while os.path.lexists(target):  # the new folder has a file of its own by that name
                    target = target.with_name(target.name + ".kept")
                target.parent.mkdir(parents=True, exist_ok=True)
                entry.rename(target)

    move(old)
