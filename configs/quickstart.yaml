# A small GPT, trained from scratch on bytes. It needs no download and takes seconds on two cores.
# launch/quickstart.sh runs it. The stories in quickstart.txt were written by a language model.
model_type: gpt2
config_overrides: n_layer=2,n_embd=96,n_head=4,n_positions=64
tokenizer_name: bytes
dropout: 0.2

train_file: configs/quickstart.txt
block_size: 64
validation_split_percentage: 10

global_batch_size: 16
max_steps: 800
learning_rate: 3e-3
warmup_ratio: 0.05
weight_decay: 0.1
threads: 1  # More threads would not speed up so small a model.

eval_on_start: true
eval_steps: 0.2
logging_steps: 0.1
save_strategy: "no"
output_dir: runs/quickstart
overwrite_output_dir: true
