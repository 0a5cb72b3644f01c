# A German GPT-2 of 124M parameters on one text file, split into blocks.
#   launch/local.sh configs/blocks.yaml --train_file my.txt
# The arguments that Hugging Face's run_clm.py takes for this job also work unchanged:
#   ./train --model_type gpt2-medium --model_name_or_path dbmdz/german-gpt2 \
#     --train_file chatlog.txt --do_train --per_device_train_batch_size 1 --save_steps -1 \
#     --num_train_epochs 1 --block_size 512 --output_dir=finetune_out
# That command trains in fp32, as run_clm.py does. This file adds `bf16: auto`.
model_name_or_path: dbmdz/german-gpt2
train_file: chatlog.txt
block_size: 512
bf16: auto
per_device_train_batch_size: 1
num_train_epochs: 1
save_steps: -1
output_dir: finetune_out
