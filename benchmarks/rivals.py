"""What dataprep is measured against, each as a whole process: rivals.py map|trl FILE ..."""

import os
import sys
import tempfile
from functools import partial
from typing import Any

import datasets
from transformers import AutoTokenizer

MAX_LEN = 1536


def conversations(batch: dict[str, list[Any]]) -> list[Any]:
    if "messages" in batch:
        return batch["messages"]
    pairs = zip(batch["question"], batch["answer"], strict=True)
    return [[{"role": "user", "content": q}, {"role": "assistant", "content": a}] for q, a in pairs]


def encode(batch: dict[str, list[Any]], tokenizer: Any) -> Any:
    """One rendering and one tokenization a row, which is the least that labels need."""
    limit = {"truncation": True, "max_length": MAX_LEN}
    if tokenizer.chat_template is None:
        return tokenizer(batch["question"], text_target=batch["answer"], **limit)
    dialogs = conversations(batch)
    texts = tokenizer.apply_chat_template(dialogs, tokenize=False)
    encoded = tokenizer(texts, add_special_tokens=False, **limit)
    encoded["labels"] = []
    for row, (dialog, text) in enumerate(zip(dialogs, texts, strict=True)):
        ids, end = encoded["input_ids"][row], 0
        labels = [-100] * len(ids)
        for message in dialog:
            start = text.find(message["content"], end)
            end = start + len(message["content"])
            if message["role"] == "assistant":
                first, last = (encoded.char_to_token(row, char) for char in (start, end))
                if first is not None:
                    trained = slice(first, None if last is None else last + 1)
                    labels[trained] = ids[trained]
        encoded["labels"].append(labels)
    return encoded


def prepare_by_trl(dataset: Any, tokenizer: Any, folder: str, processes: int | None) -> None:
    from transformers import AutoModelForCausalLM, LlamaConfig
    from trl import SFTConfig, SFTTrainer

    def split(batch: dict[str, list[Any]]) -> dict[str, Any]:
        dialogs = conversations(batch)
        return {"prompt": [d[:-1] for d in dialogs], "completion": [d[-1:] for d in dialogs]}

    sizes = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1}
    model = AutoModelForCausalLM.from_config(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    args = SFTConfig(folder, max_length=MAX_LEN, dataset_num_proc=processes, use_cpu=True)
    dataset = dataset.map(split, batched=True, remove_columns=dataset.column_names)
    SFTTrainer(model, args, train_dataset=dataset, processing_class=tokenizer)


def main(rival: str, path: str, name: str, process_count: str) -> None:
    datasets.disable_progress_bars()
    tokenizer = AutoTokenizer.from_pretrained(name)
    processes = int(process_count) if int(process_count) > 1 else None
    with tempfile.TemporaryDirectory(dir=os.path.dirname(path)) as cache:
        if path.endswith(".csv"):
            dataset = datasets.Dataset.from_csv(path, cache_dir=cache, keep_default_na=False)
        else:
            dataset = datasets.Dataset.from_json(path, cache_dir=cache)
        if rival == "trl":
            prepare_by_trl(dataset, tokenizer, cache, processes)
        else:
            function = partial(encode, tokenizer=tokenizer)
            dataset.map(
                function, batched=True, num_proc=processes, remove_columns=dataset.column_names
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
