# A fresh click model. After `make demo`, try it on the demo's files:
#
#     .venv/bin/hedgerow train conf/retrain.yaml
params:
  data: ../hedgerow-demo    # paths are relative to this file
input:
  path: ${data}/clicks/earlier.parquet
  label: clicked
validation:
  path: ${data}/clicks/latest.parquet
objective: binary
trees: 256
depth: 6
learning_rate: 0.1
output:
  path: ${data}/models/fresh_click.txt
