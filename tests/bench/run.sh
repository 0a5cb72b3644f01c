#!/usr/bin/env bash
# Runs a benchmark, which prints a Markdown table on stdout. LOCKSTEP_TEST_DATA names the data sets,
# LOCKSTEP_BUILD the folder with `train`, and LOCKSTEP_PYTHON another Python, such as one with CUDA.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

if [[ ! ${1:-} =~ ^(speed|gpu_step|gpu_speed|memory|sharding|chats|rerankers|attention|scaling|tokenizing|corpus|quality)$ ]]; then
  echo "usage: tests/bench/run.sh BENCHMARK [--help] [OPTION...]" >&2
  echo "BENCHMARK is speed, gpu_step, gpu_speed, memory, sharding, chats, rerankers, attention, scaling, tokenizing, corpus or quality." >&2
  exit 2
fi

export PYTHONPATH=$root/tests${PYTHONPATH:+:$PYTHONPATH}
exec "${LOCKSTEP_PYTHON:-$root/.deps/python/bin/python}" -m "bench.$1" "${@:2}"
