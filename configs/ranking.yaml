# A reranker from a plain encoder, on questions with labelled candidate answers, such as TREC-QA's.
#   launch/local.sh configs/ranking.yaml
task: cross_encoder
model_name_or_path: sentence-transformers/all-MiniLM-L6-v2
train_file: trecqa/train.csv
validation_file: trecqa/dev.csv
test_file: trecqa/test.csv
pair_columns: [qtext, atext]
group_column: qtext
loss: lambda
metric_for_best_model: map
max_length: 128
bf16: auto
global_batch_size: 2 # Questions, each with all its candidates.
num_train_epochs: 2
learning_rate: 5e-5
warmup_ratio: 0.1
output_dir: runs/reranker_{model}_{time}
