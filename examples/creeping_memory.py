"""Let dataprep choose the budget for a 40 GB card, and meet the worst batch at step 1.

python examples/creeping_memory.py EleutherAI/polyglot-ko-12.8b sample_data/dialogs.jsonl

For QLoRA, pass method="qlora" here and a `BitsAndBytesConfig` to `from_pretrained`.
"""

import sys

from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, Trainer, TrainingArguments

import dataprep

name, path = sys.argv[1:]
recipe = {"method": "lora", "lora_rank": 32, "precision": "bf16", "gradient_checkpointing": True}
data = dataprep.build(path, model=name, gpu="40GiB", **recipe)
print(data.report())

model = AutoModelForCausalLM.from_pretrained(name, dtype="bfloat16")
model = get_peft_model(model, LoraConfig(r=32, target_modules=["query_key_value"]))
args = TrainingArguments("creeping", num_train_epochs=1, gradient_checkpointing=True)
trainer = Trainer(model, args, **data.trainer_kwargs(model, args))
trainer.add_callback(dataprep.MemoryWatch(trainer))
trainer.train()
