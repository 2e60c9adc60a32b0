"""What a user runs without dataprep, as a whole process: rival.py TOKENIZER FILE NUM_PROC TASK

Batched `datasets.map` over the chat template. It makes no labels and passes no tools, so it does
less than dataprep does.
"""

import sys
import tempfile
from functools import partial
from typing import Any

import datasets
from transformers import AutoTokenizer

LIMIT = {"truncation": True, "max_length": 1536}


def encode(batch: dict[str, list[Any]], tokenizer: Any, task: str) -> Any:
    if not tokenizer.chat_template and task == "causal":
        pairs = zip(batch["question"], batch["answer"], strict=True)
        texts = [f"{question}\n{answer}" for question, answer in pairs]
        return {"input_ids": tokenizer(texts, **LIMIT)["input_ids"]}
    if not tokenizer.chat_template:
        return tokenizer(batch["question"], text_target=batch["answer"], **LIMIT)
    dialogs = batch.get("messages") or [
        [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
        for question, answer in zip(batch["question"], batch["answer"], strict=True)
    ]
    encoded = tokenizer.apply_chat_template(dialogs, return_dict=True, **LIMIT)
    return {"input_ids": encoded["input_ids"]}


def main(name: str, path: str, processes: str, task: str) -> None:
    datasets.disable_progress_bars()
    function = partial(encode, tokenizer=AutoTokenizer.from_pretrained(name), task=task)
    with tempfile.TemporaryDirectory() as cache:
        if path.endswith(".csv"):
            rows = datasets.Dataset.from_csv(path, cache_dir=cache, keep_default_na=False)
        else:
            rows = datasets.Dataset.from_json(path, cache_dir=cache)
        count = int(processes) if int(processes) > 1 else None
        rows.map(function, batched=True, num_proc=count, remove_columns=rows.column_names)


if __name__ == "__main__":
    main(*sys.argv[1:])
