# A cross-encoder on sentence pairs scored from 0 to 5, such as the STS benchmark's.
#   launch/local.sh configs/pairs.yaml
task: cross_encoder
model_name_or_path: cross-encoder/ms-marco-MiniLM-L6-v2
train_file: stsb-en-train.csv
validation_file: stsb-en-dev.csv
test_file: stsb-en-test.csv
column_names: [sentence1, sentence2, score]
pair_columns: [sentence1, sentence2]
label_column: score
label_range: [0, 5]
bf16: auto
per_device_train_batch_size: 16
num_train_epochs: 4
learning_rate: 2e-5
weight_decay: 0.01
warmup_ratio: 0.1
output_dir: runs/crossencoder_{model}_{time}
