"""Read a model's config.json, from a folder or the Hub."""

import json
from pathlib import Path

from dataprep.core.aliases import Json
from dataprep.core.hub import raise_if_busy


def read_config(name: str, offline: bool) -> Json:
    """A model's config.json with its text model's fields added, or {} where it has none."""
    from transformers.utils import cached_file

    try:
        path = cached_file(name, "config.json", local_files_only=offline)
        config = json.loads(Path(path).read_text(encoding="utf-8")) if path else {}
    except (OSError, ValueError) as error:
        raise_if_busy(name, error)
        return {}
    return {**(config.get("text_config") or {}), **config}


def position_limit(config: Json) -> int | None:
    """The most positions that a model has. T5's are relative, and have no end."""
    if "relative_attention_num_buckets" in config:
        return None
    keys = ("max_position_embeddings", "n_positions", "max_seq_len", "seq_length")
    return next((config[key] for key in keys if isinstance(config.get(key), int)), None)


def is_seq2seq(config: Json) -> bool:
    return bool(config.get("is_encoder_decoder", "decoder_layers" in config or "d_kv" in config))
