"""LoRA on support pairs with trl, on one GPU or several.

python examples/support_chat.py Qwen/Qwen2.5-7B-Instruct sample_data/support_ru.csv

For two GPUs, start it with `torchrun --nproc-per-node 2` in the place of `python`. For QLoRA,
give `from_pretrained` a `BitsAndBytesConfig`.
"""

import sys

import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM
from trl import SFTConfig, SFTTrainer

import dataprep

name, path = sys.argv[1:]
on_gpu = torch.cuda.is_available()
args = SFTConfig("support-chat", num_train_epochs=1, gradient_accumulation_steps=4, bf16=on_gpu)

if args.process_index == 0:
    print(dataprep.build(path, model=name, max_len=1536, out="support.prepared").report())
args.distributed_state.wait_for_everyone()
data = dataprep.load("support.prepared")

model = AutoModelForCausalLM.from_pretrained(name).to(args.device)
model = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM"))
print(dataprep.preflight(model, data, args))  # is checkpointing active, and the base frozen?

kwargs = data.trainer_kwargs(model, args)
SFTTrainer(model, args, processing_class=data.tokenizer(), **kwargs).train()
