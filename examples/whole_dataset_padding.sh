#!/bin/sh
# Train on a 4 GB card, with each batch padded in the place of the whole dataset. For mBART-50, add
# --source-lang ru_RU --target-lang ru_RU to the build.
#
#     sh examples/whole_dataset_padding.sh [MODEL [DATA]]
set -e
MODEL=${1:-facebook/xglm-564M}
DATA=${2:-sample_data/support_ru.csv}

dataprep build "$DATA" --model "$MODEL" --max-len 256 --out small.prepared
# Where no batch size can help, fit says so, and writes the least change that does.
dataprep fit small.prepared --gpu "3050 ti" --script small.py
python small.py
