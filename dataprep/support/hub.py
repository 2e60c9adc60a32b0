"""Reach the Hugging Face Hub, and read a model's config."""

import json
import os
import re
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from dataprep.errors import DataprepError
from dataprep.support.aliases import Json
from dataprep.support.wording import quoted

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_WAIT_SECONDS = 4
_TOO_MANY_REQUESTS = 429
_BUSY = (_TOO_MANY_REQUESTS, 500, 502, 503, 504)

_RECURRENT = re.compile("linear|mamba|conv|recurrent|hybrid")


class HubIsBusy(DataprepError):
    """The Hub refused for now, also when its client tried again."""


def hub_status() -> int | None:
    """The status that the Hub answers with within seconds, or None. Where it can't be reached,
    its own client would retry for minutes."""
    from huggingface_hub import constants, get_session

    statuses = []

    def ask() -> None:
        url = f"{constants.ENDPOINT}/{DEFAULT_MODEL}/resolve/main/config.json"
        try:
            statuses.append(get_session().head(url, timeout=_WAIT_SECONDS).status_code)
        except Exception:  # whichever HTTP library this version of the client uses
            return

    if not constants.HF_HUB_OFFLINE:
        thread = threading.Thread(target=ask, daemon=True)  # a name look-up ignores the timeout
        thread.start()
        thread.join(_WAIT_SECONDS)
    return statuses[0] if statuses else None


def fetch(wanted: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Put these models' files into the cache, and return whether to load from the cache alone.

    The Hub's client waits and retries as the Hub asks. transformers would take a file that is still
    refused for a missing one, and load a tokenizer without its chat template.
    """
    remote = [(name, files) for name, files in wanted if not os.path.isdir(name)]
    if not remote or (status := hub_status()) is None:
        return True
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    has_asked = False
    for name, file in ((name, file) for name, files in remote for file in files):
        try:
            if try_to_load_from_cache(name, file) is None:
                has_asked = True
                hf_hub_download(name, file)
        except Exception as error:  # transformers reports the other failures when it meets them
            raise_if_busy(name, error)
    return status in _BUSY and not has_asked


def local_folder(name: str, offline: bool) -> Path:
    """A model's folder, or that of its latest revision in the cache. Else raises OSError."""
    from huggingface_hub import hf_hub_download

    if os.path.isdir(name):
        return Path(name)
    for file in ("config.json", "tokenizer_config.json"):
        with suppress(Exception):  # whoever then loads the model reports it
            if not is_known_to_lack(name, file):
                return Path(hf_hub_download(name, file, local_files_only=offline)).parent
    raise FileNotFoundError(name)


def is_known_to_lack(name: str, file: str) -> bool:
    """Whether the cache has noted that a repository has no such file."""
    from huggingface_hub import _CACHED_NO_EXIST, try_to_load_from_cache

    try:
        return not os.path.isdir(name) and try_to_load_from_cache(name, file) is _CACHED_NO_EXIST
    except ValueError:  # no repository can have this name
        return False


def raise_if_busy(name: str, error: BaseException | None) -> None:
    """Raise `HubIsBusy` if that is what lies behind a library's error."""
    while error is not None:
        status = getattr(getattr(error, "response", None), "status_code", None)
        if status in _BUSY:
            cause, remedy = f"is unavailable (HTTP {status})", "Try again later"
            if status == _TOO_MANY_REQUESTS:
                cause = f"has refused too many requests (HTTP {status}, its rate limit)"
                remedy = "Wait some minutes, raise the limit with hf auth login"
            raise HubIsBusy(
                f"{quoted([name])} can't be downloaded: the Hub {cause}, also on retrying. "
                f"{remedy}, or name a local copy."
            ) from None
        error = error.__cause__ or error.__context__


def read_config(name: str, offline: bool, file: str = "config.json") -> Json:
    """A model's config with its text model's fields added, or {} where it has none."""
    from transformers.utils import cached_file

    try:
        path = cached_file(name, file, local_files_only=offline)
        config = json.loads(Path(path).read_text(encoding="utf-8")) if path else {}
    except (OSError, ValueError) as error:
        raise_if_busy(name, error)
        return {}
    return {**(config.get("text_config") or {}), **config}


def stop_ids(name: str, config: Json, offline: bool) -> list[int]:
    """The ids at which `generate` stops."""
    ids = (read_config(name, offline, "generation_config.json") or config).get("eos_token_id")
    return [ids] if isinstance(ids, int) else list(ids or ())


def position_limit(config: Json) -> int | None:
    """The most positions that a model has. T5's are relative, and have no end."""
    if "relative_attention_num_buckets" in config:
        return None
    keys = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    return next((config[key] for key in keys if isinstance(config.get(key), int)), None)


def layer_kinds(config: Any) -> set[str]:
    """The kinds of layer that a loaded config names, such as "full_attention"."""
    lists = (getattr(config, name, None) for name in ("layer_types", "layers_block_type"))
    return {str(kind) for found in lists for kind in found or ()}


def recurrent_layers(config: Any) -> list[str]:
    """The kinds of layer that carry a state along the row, in the place of attention."""
    return sorted(filter(_RECURRENT.search, layer_kinds(config)))


def is_seq2seq(config: Json) -> bool:
    return bool(config.get("is_encoder_decoder", "decoder_layers" in config or "d_kv" in config))
