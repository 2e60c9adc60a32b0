"""Keep your own sampler, and pad each batch in the place of the whole dataset. For a 4 GB card.

python examples/whole_dataset_padding.py facebook/xglm-564M sample_data/support_ru.csv
python examples/whole_dataset_padding.py facebook/mbart-large-50 sample_data/support_ru.csv
"""

import sys

import torch
import transformers
from peft import LoraConfig, get_peft_model

import dataprep

name, path = sys.argv[1:]
is_mbart = transformers.AutoConfig.from_pretrained(name).is_encoder_decoder
languages = {"source_lang": "ru_RU", "target_lang": "ru_RU"} if is_mbart else {}
data = dataprep.build(path, model=name, max_len=256, batch_size=1, **languages)
# Training all the weights fits 4 GB at no batch size. This says so, and what would.
print(dataprep.fit(data.path, gpu="4GiB", lora_targets="q_proj,v_proj"))

device = "cuda" if torch.cuda.is_available() else "cpu"
auto = transformers.AutoModelForSeq2SeqLM if is_mbart else transformers.AutoModelForCausalLM
model = auto.from_pretrained(name, dtype="bfloat16", use_cache=False)
model.gradient_checkpointing_enable()
model = get_peft_model(model, LoraConfig(target_modules=["q_proj", "v_proj"])).to(device).train()
optimizer = torch.optim.AdamW((p for p in model.parameters() if p.requires_grad), lr=2e-4)

collator = data.collator(max_tokens=data.plan().max_tokens, model=model)
for batch in torch.utils.data.DataLoader(data.dataset(), shuffle=True, collate_fn=collator):
    loss = model(**{key: tensor.to(device) for key, tensor in batch.items()}).loss
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
print("last loss", loss.item())
