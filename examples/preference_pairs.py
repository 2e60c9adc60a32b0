"""Train with DPO under a token budget. The script is trl's own, plus one line.

python examples/preference_pairs.py Qwen/Qwen2.5-0.5B-Instruct sample_data/support_en.csv

The table has no rejected answers, so each question gets the previous answer in that role.
"""

import csv
import sys
from itertools import pairwise

import datasets
import torch
import transformers
import trl
from peft import LoraConfig

import dataprep

name, path = sys.argv[1:]
with open(path, encoding="utf-8", newline="") as table:
    rows = list(csv.DictReader(table))
pairs = [
    {
        "prompt": [{"role": "user", "content": row["question"]}],
        "chosen": [{"role": "assistant", "content": row["answer"]}],
        "rejected": [{"role": "assistant", "content": previous["answer"]}],
    }
    for previous, row in pairwise(rows)
]

trainer = trl.DPOTrainer(
    transformers.AutoModelForCausalLM.from_pretrained(name),
    args=trl.DPOConfig(
        "run",
        per_device_train_batch_size=16,
        num_train_epochs=1,
        max_length=256,
        learning_rate=1e-4,
        bf16=torch.cuda.is_available(),
        save_strategy="no",
    ),
    train_dataset=datasets.Dataset.from_list(pairs),
    processing_class=transformers.AutoTokenizer.from_pretrained(name),
    peft_config=LoraConfig(target_modules=["q_proj", "v_proj"]),
)
# 16 pairs are 32 sequences, so without this line a batch may have 32 × 256 = 8,192 tokens.
dataprep.limit(trainer, max_tokens=1024)
trainer.train()
model = trainer.model
