#!/bin/sh
# QLoRA on support pairs, on two 24 GB cards.
#
#     sh examples/support_chat.sh [MODEL [DATA]]
set -e
MODEL=${1:-Qwen/Qwen2.5-7B-Instruct}
DATA=${2:-sample_data/support_ru.csv}

# The report says what the limit costs in rows and in tokens.
dataprep build "$DATA" --model "$MODEL" --max-len 1536 --out support.prepared
dataprep fit support.prepared --gpu 2x3090 --method qlora --precision bf16 --script support.py
torchrun --nproc-per-node 2 support.py
