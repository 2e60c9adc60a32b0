"""Keep what `load_tokenizer` makes of a tokenizer, so that the next build needs no transformers.

An entry is named by a hash of all that went into it, so it is never stale, and holds a hash of
all that is in it, so any change makes it a miss. The entries are in the Hub client's folder for the
files of other libraries, and may be deleted at any time.
"""

import json
import os
import shutil
import tempfile
from contextlib import suppress
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path
from typing import Any

import xxhash

from dataprep.core.tokenizer_facts import TokenizerFacts
from dataprep.options.declarations import ContentOptions
from dataprep.support import hub
from dataprep.tokenization import loading

_MOST_ENTRIES = 8
_ENTRY, _FILES, _CHECKSUM = "entry.json", "files/", "checksum"
_WEIGHTS = (".safetensors", ".bin", ".pt", ".pth", ".gguf", ".onnx", ".h5", ".msgpack", ".ot")
_LARGEST_FILE_BYTES = 2**27
_OPTIONS = ("model", "tokenizer", "source_lang", "target_lang", "chat_template", "prompt_format")


def load_tokenizer(options: ContentOptions, folder: Path, given: Any = None) -> TokenizerFacts:
    """As `loading.load_tokenizer`. A cache that can't be read or written only costs time."""
    template = os.path.expanduser(options.chat_template or "")
    # A template that comes through a pipe can be read only once, so it can't be hashed first.
    if given is not None or (os.path.exists(template) and not os.path.isfile(template)):
        return loading.load_tokenizer(options, folder, given)
    offline = loading.fetch(options)
    with suppress(OSError, ValueError, KeyError, TypeError):
        return _restore(_entry_of(options, offline), folder)
    facts = loading.load_tokenizer(options, folder, offline=offline)
    # Not if the default tokenizer couldn't be had, and the bytes stand in for it.
    if facts.name == loading.name_of(options):
        with suppress(OSError):
            _store(_entry_of(options, offline=True), folder, facts)
    return facts


def _hashes(folder: Path) -> dict[str, str]:
    """Of the files that a tokenizer may be loaded from."""
    paths = sorted([*folder.iterdir(), *folder.glob("*chat_templates/*")])
    small = (p for p in paths if p.is_file() and p.stat().st_size < _LARGEST_FILE_BYTES)
    return {
        path.relative_to(folder).as_posix(): xxhash.xxh3_128_hexdigest(path.read_bytes())
        for path in small
        if path.suffix not in _WEIGHTS
    }


def _entry_of(options: ContentOptions, offline: bool) -> Path:
    from huggingface_hub import constants

    names = dict.fromkeys(filter(None, (loading.name_of(options), options.model)))
    sources = [_hashes(hub.local_folder(name, offline)) for name in names if name != loading.BYTES]
    template = os.path.expanduser(options.chat_template or "")
    code = [*Path(__file__).parent.glob("*.py"), *Path(hub.__file__).parent.glob("*.py")]
    files = sorted(code)
    if os.path.isfile(template):
        files.append(Path(template))
    parts = (
        [getattr(options, name) for name in _OPTIONS],
        [version(library) for library in ("transformers", "tokenizers")],
        [xxhash.xxh3_128_hexdigest(path.read_bytes()) for path in files],
        sources,
    )
    return Path(
        constants.HF_ASSETS_CACHE, "dataprep", xxhash.xxh3_128_hexdigest(json.dumps(parts).encode())
    )


def _contents(entry: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(entry.rglob("*")) if path.is_file())
    return {path.relative_to(entry).as_posix(): path.read_bytes() for path in paths}


def _checksum(entry: Path, contents: dict[str, bytes]) -> bytes:
    """The entry's name is part of it, so that one entry can't pass for another."""
    hashes = {name: xxhash.xxh3_128_hexdigest(data) for name, data in contents.items()}
    return xxhash.xxh3_128_hexdigest(json.dumps([entry.name, hashes]).encode()).encode()


def _restore(entry: Path, folder: Path) -> TokenizerFacts:
    # Another build may be deleting the entry, so the very bytes that were checked are used.
    contents = _contents(entry)
    if contents.pop(_CHECKSUM) != _checksum(entry, contents):
        raise ValueError("the entry is damaged")
    facts = TokenizerFacts(**json.loads(contents.pop(_ENTRY))["facts"])
    for name, data in contents.items():
        path = folder / name.removeprefix(_FILES)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(data)
    os.utime(entry)
    return facts


def _store(entry: Path, folder: Path, facts: TokenizerFacts) -> None:
    entry.parent.mkdir(parents=True, exist_ok=True)
    by_last_use = sorted(entry.parent.iterdir(), key=os.path.getmtime, reverse=True)
    for old in (entry, *by_last_use[_MOST_ENTRIES - 1 :]):
        shutil.rmtree(old, ignore_errors=True)
    # Another build may be reading the cache, so an entry appears whole.
    new = Path(tempfile.mkdtemp(dir=entry.parent))
    shutil.copytree(folder, new / _FILES)
    (new / _ENTRY).write_text(json.dumps({"facts": asdict(facts)}))
    (new / _CHECKSUM).write_bytes(_checksum(entry, _contents(new)))
    new.rename(entry)
