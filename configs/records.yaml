# GPT-Neo-125M on short documents, one per row of a CSV file, on GPUs 1, 2 and 3.
#   launch/local.sh configs/records.yaml --train_file my.csv
model_name_or_path: EleutherAI/gpt-neo-125m
train_file: descriptions.csv
text_column: description
max_length: 350
bos_token: <|startoftext|>
eos_token: <|endoftext|>
pad_token: <|pad|>
validation_split_percentage: 10
shuffle_split: false
devices: [1, 2, 3]
bf16: auto
per_device_train_batch_size: 4
num_train_epochs: 16
warmup_steps: 100
weight_decay: 0.01
evaluation_strategy: steps
eval_steps: 10000
save_steps: 10000
save_total_limit: 2
output_dir: runs/records
