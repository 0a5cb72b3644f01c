# DPO on the model that chat.yaml trains. The file is instruction-data-with-preference.json from
# Sebastian Raschka's LLMs-from-scratch repository: Alpaca's columns, with `chosen` and `rejected`.
task: dpo
model_name_or_path: runs/chat
train_file: alpaca-preferences.json
max_length: 512
bf16: auto
beta: 0.1
global_batch_size: 8
num_train_epochs: 1
learning_rate: 5e-6
eval_on_start: true
output_dir: runs/dpo
