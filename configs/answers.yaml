# A Llama-style model on prompts and answers. Only the answer and its EOS token count in the loss.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
train_file: questions.jsonl
prompt_column: question
response_column: answer
max_length: 512
bf16: auto
per_device_train_batch_size: 4
num_train_epochs: 2
learning_rate: 1e-4
warmup_ratio: 0.05
sample_prompts:
  - "Mia has 3 boxes of 12 pencils and gives away 7. How many are left?"
output_dir: runs/answers
