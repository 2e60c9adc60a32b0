"""Check that a model can train on a prepared folder."""

import warnings
from pathlib import Path
from typing import Any

from dataprep.core.task import task_of_model
from dataprep.core.tokenizer_facts import TokenizerFacts, vocabulary_fingerprint
from dataprep.errors import DataprepError, DataprepWarning
from dataprep.planning.shapes import BatchShape
from dataprep.store.manifest import Manifest
from dataprep.support.hub import position_limit
from dataprep.support.loaded_model import text_config, unwrapped
from dataprep.support.wording import shell_word
from dataprep.tokenization.loading import auto_tokenizer


def uses_flash_attention(model: Any) -> bool:
    return "flash" in (text_config(model)._attn_implementation or "")  # noqa: SLF001 (transformers')


def embedding_rows(model: Any) -> int:
    embeddings = unwrapped(model).get_input_embeddings()
    return int(getattr(embeddings, "num_embeddings", None) or text_config(model).vocab_size)


def model_faults(manifest: Manifest, longest: BatchShape, model: Any) -> list[str]:
    """Why the model can't take these rows at all. `longest` has their greatest padded lengths."""
    config, faults = text_config(model), []
    if (task := task_of_model(config.is_encoder_decoder)) != manifest.task:
        faults.append(
            f"The model is {task.name}, but the rows are {manifest.task.name}. "
            "Build again with --model set to this model."
        )
    if manifest.highest_id >= (rows := embedding_rows(model)):
        faults.append(
            f"The rows hold ids up to {manifest.highest_id:,} from the tokenizer "
            f"{manifest.tokenizer.name}, beyond the model's embedding table of {rows:,}. Build "
            "again with --model set to this model, or call resize_token_embeddings."
        )
    length = max(longest.length, longest.target_length)
    if (limit := position_limit(config.to_dict())) and length > limit:
        faults.append(
            f"The longest row is {length:,} tokens, beyond the model's {limit:,} positions. "
            f"Build again with --max-len {limit}."
        )
    return faults


def _local_tokenizer(model: Any) -> Any:
    """The tokenizer that lies beside a model's weights, if it is on this machine."""
    from huggingface_hub import try_to_load_from_cache

    if not (name := unwrapped(model).name_or_path):
        return None
    try:
        for file in ("tokenizer.json", "tokenizer_config.json"):
            path = Path(name, file) if Path(name).is_dir() else try_to_load_from_cache(name, file)
            if isinstance(path, str | Path) and Path(path).is_file():
                return auto_tokenizer(name, offline=True)
    except (OSError, ValueError):
        pass
    return None


def check_tokenizer(facts: TokenizerFacts, model: Any, tokenizer: Any) -> None:
    """Raise if the vocabulary differs from the rows', or probably does and can't be checked. With
    no model, or with one that was made from a bare config, there is nothing to check: warn."""
    if tokenizer is None and model is not None:
        if unwrapped(model).name_or_path == facts.name:
            return
        tokenizer = _local_tokenizer(model)
    if hasattr(tokenizer, "backend_tokenizer"):
        if vocabulary_fingerprint(tokenizer) != facts.vocabulary_fingerprint:
            name = tokenizer.name_or_path or "the given one"
            raise DataprepError(
                f"The rows were made by the tokenizer {facts.name}, whose vocabulary differs "
                f"from that of {name}, so the model would read noise. Build again with --model."
            )
        return
    if facts.is_default:
        doubt = (
            f"These rows were made by the default tokenizer, {facts.name}, and suit only its model"
        )
    elif model is not None and embedding_rows(model) > 1.25 * facts.vocabulary_size + 1024:
        doubt = (
            f"The model embeds {embedding_rows(model):,} tokens, but the tokenizer of these rows, "
            f"{facts.name}, has {facts.vocabulary_size:,}"
        )
    else:
        return
    if model is not None and (name := unwrapped(model).name_or_path):
        raise DataprepError(
            f"{doubt}. No tokenizer lies beside {name} to show that it can read them. Build again "
            f"with --model {shell_word(name)}, or pass the model's own tokenizer as tokenizer=."
        )
    warning = f"{doubt}. Build with --model, or pass tokenizer= to have that checked."
    warnings.warn(warning, DataprepWarning, stacklevel=5)  # the caller of `Prepared`
