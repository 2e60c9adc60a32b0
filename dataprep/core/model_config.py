"""Read a model's config.json, from a folder or the Hub."""

import json
import re
from pathlib import Path
from typing import Any

from dataprep.core.aliases import Json
from dataprep.core.hub import raise_if_busy

_RECURRENT = re.compile("linear|mamba|conv|recurrent|hybrid")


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
    """Those kinds that carry a state along the row, in the place of attention."""
    return sorted(filter(_RECURRENT.search, layer_kinds(config)))


def is_seq2seq(config: Json) -> bool:
    return bool(config.get("is_encoder_decoder", "decoder_layers" in config or "d_kv" in config))
