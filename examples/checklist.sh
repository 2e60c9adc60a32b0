#!/bin/sh
# Put a number on each remedy for running out of memory, and apply those that are needed.
#
#     sh examples/checklist.sh [MODEL [DATA]]
set -e
MODEL=${1:-HuggingFaceTB/SmolLM2-135M-Instruct}
DATA=${2:-sample_data/support_en.csv}

dataprep build "$DATA" --model "$MODEL" --max-len 1536 --val-size 0.2 --out checklist.prepared
dataprep fit checklist.prepared --gpu 3090 --details --script checklist.py
python checklist.py
