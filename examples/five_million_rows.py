"""Audit one large JSON file, then train a seq2seq model under the limits that the audit advises.

python examples/five_million_rows.py ai-forever/FRED-T5-1.7B sample_data/tasks.json
"""

import sys

from transformers import AutoModelForSeq2SeqLM, Seq2SeqTrainer, Seq2SeqTrainingArguments

import dataprep

name, path = sys.argv[1:]
report = dataprep.audit(path, model=name, batch_size=2)
print(report.to_text(details=True))  # the outliers by position, and how the worst batch grows

advised = report.to_dict()["recommendation"]
limits = {key: min(advised[key], 320) for key in ("max_len", "max_target_len")}
data = dataprep.build(path, model=name, batch_size=2, **limits)

model = AutoModelForSeq2SeqLM.from_pretrained(name)
args = Seq2SeqTrainingArguments(
    "five-million",
    num_train_epochs=1,
    optim="adafactor",
    per_device_train_batch_size=2,
    gradient_accumulation_steps=3,
)
Seq2SeqTrainer(model, args, **data.trainer_kwargs(model, args)).train()
