#!/bin/sh
# A seq2seq model on one large JSON file, whose lengths were never measured.
#
#     sh examples/five_million_rows.sh [MODEL [DATA]]
set -e
MODEL=${1:-ai-forever/FRED-T5-1.7B}
DATA=${2:-sample_data/tasks.json}

# The details name the outliers by position, and show how the worst batch grows with the rows.
dataprep build "$DATA" --model "$MODEL" --max-len 512 --max-target-len 512 --details --out tasks.prepared
dataprep fit tasks.prepared --gpu 3090 --optimizer adafactor --rows-per-step 6 --script tasks.py
python tasks.py
