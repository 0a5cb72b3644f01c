#!/usr/bin/env bash
# Installs, builds, trains a small GPT from scratch on 2 ranks, and prints a sample of its text.
# Flags go to the training job, as in: launch/quickstart.sh --max_steps 2000
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# An installed copy has nothing to build, and writes to the caller's directory.
if [[ -e $root/launch/setup.sh ]]; then
  cd "$root"
  launch/setup.sh
fi

# A flag given twice would make a list of both values.
flags=("$@")
if ! value_in_flags train_file "$@" >/dev/null; then
  flags+=(--train_file "$root/configs/quickstart.txt")
fi
if (($(count_gpus) == 1)) && ! value_in_flags devices "$@" >/dev/null; then
  echo "Two ranks cannot share this machine's one GPU, so the quickstart uses the CPU" >&2
  flags+=(--devices cpu)
fi
"$root/launch/env.sh" mpirun --oversubscribe -np 2 "$root/build/train" \
  "$root/configs/quickstart.yaml" "${flags[@]}"

model=$(value_in_flags output_dir "$@") || model=$PWD/runs/quickstart
prompt="One morning"
sample=$("$root/launch/env.sh" "$root/build/train" generate --model_name_or_path "$model" \
  --devices cpu --threads 1 --prompt "$prompt" --max_new_tokens 50 --temperature 0.5)
printf '\nA sample from the model in %s:\n\n%s%s\n' "$model" "$prompt" "$sample"
