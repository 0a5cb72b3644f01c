# A chat model on conversations, as `messages` or in ShareGPT's form. Only the assistant's turns count
# in the loss. The file is data/dummy_conversation.json from LMSYS's FastChat repository.
model_name_or_path: HuggingFaceTB/SmolLM2-135M-Instruct
train_file: sharegpt-identity.json
max_length: 512
bf16: auto
global_batch_size: 8
num_train_epochs: 1
learning_rate: 1e-4
warmup_ratio: 0.05
sample_prompts:
  - "Who are you?"
output_dir: runs/chat
