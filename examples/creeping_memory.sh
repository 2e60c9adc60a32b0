#!/bin/sh
# QLoRA on a 40 GB card. The worst batch comes first, so the memory can't creep up later.
#
#     sh examples/creeping_memory.sh [MODEL [DATA]]
set -e
MODEL=${1:-EleutherAI/polyglot-ko-12.8b}
DATA=${2:-sample_data/dialogs.jsonl}

dataprep build "$DATA" --model "$MODEL" --max-len 2048 --out dialogs.prepared
dataprep fit dialogs.prepared --gpu "A100 40GB" --method qlora --precision bf16 --lora-rank 32 \
  --lora-targets query_key_value --rows-per-step 32 --script dialogs.py
python dialogs.py
