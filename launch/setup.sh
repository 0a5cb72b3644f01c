#!/usr/bin/env bash
# Installs the dependencies into .deps and builds build/train.
#   launch/setup.sh [cpu|cuda]    The default is LOCKSTEP_FLAVOR, else cuda where there is a GPU.
# cuda takes CUDA 13, or 12 where the driver is older than 580 or LOCKSTEP_CUDA_VERSION is 12.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

flavor=${1:-${LOCKSTEP_FLAVOR:-}}
if [[ -z $flavor ]]; then
  # Hiding the GPUs from one shell should not decide what every later job runs on.
  gpus=$(unset CUDA_VISIBLE_DEVICES && count_gpus)
  if ((gpus > 0)); then flavor=cuda; else flavor=cpu; fi
fi
[[ $# -le 1 && $flavor =~ ^(cpu|cuda)$ ]] || fail "usage: launch/setup.sh [cpu|cuda]"

build "$flavor" train
select_flavor "$flavor"
echo "Built $root/build/train ($flavor)"
