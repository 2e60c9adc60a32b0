"""Put a number on each remedy for running out of memory, then train in a plain loop.

python examples/checklist.py HuggingFaceTB/SmolLM2-135M-Instruct sample_data/support_en.csv
"""

import sys

import torch
from transformers import AutoModelForCausalLM

import dataprep

name, path = sys.argv[1:]
data = dataprep.build(path, model=name, max_len=1536, val_size=0.2)
print(dataprep.fit(data.path, gpu="24GiB", accumulation=4).to_text(details=True))

device = "cuda" if torch.cuda.is_available() else "cpu"
model = AutoModelForCausalLM.from_pretrained(name, dtype="float32", use_cache=False).to(device)
optimizer = torch.optim.AdamW(model.parameters(), lr=1e-5, fused=True)


def loss_of(batch: dict[str, torch.Tensor]) -> torch.Tensor:
    return model(**{key: tensor.to(device) for key, tensor in batch.items()}).loss


model.train()
for step in data.loader(accumulation=4, model=model).steps():
    for batch, weight in step:
        (loss_of(batch) * weight).backward()
    optimizer.step()
    optimizer.zero_grad()

model.eval()
with torch.no_grad():
    # One step of all the batches: their weights then give the mean over tokens.
    [held_out] = data.loader("validation", accumulation=sys.maxsize, model=model).steps()
    print("validation loss", sum(loss_of(batch).item() * weight for batch, weight in held_out))
