#!/usr/bin/env bash
# Installs, builds and runs the tests.
#   launch/test.sh        Every test, on CPU ranks.
#   launch/test.sh gpu    The op, parity, rank and resume tests, on this machine's GPUs.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

case "$*" in
  "")
    flavor=cpu ctest_options=()
    # A test starts several ranks of its own, so more workers would only crowd each other.
    pytest_options=(--numprocesses "$(($(count_workers) > 1 ? 2 : 1))")
    ;;
  gpu)
    if (($(count_gpus) == 0)); then
      echo "SKIPPED: the GPU tests, as this machine has no usable NVIDIA GPU"
      exit 0
    fi
    flavor=cuda ctest_options=(-R 'ops|kernels') pytest_options=(-m gpu)
    ;;
  *) fail "usage: launch/test.sh [gpu]" ;;
esac

install_dependencies python
if [[ $flavor == cpu && $(choose_route) == conda ]]; then install_from_conda llama ""; fi
build "$flavor" all
[[ -e $root/build/train ]] || select_flavor "$flavor"

export LOCKSTEP_FLAVOR=$flavor LOCKSTEP_TEST_DEVICE=$flavor LOCKSTEP_BUILD=$root/build/$flavor
"$root/launch/env.sh" ctest --test-dir "$LOCKSTEP_BUILD" --output-on-failure --no-tests=error \
  "${ctest_options[@]}"
PYTHONNOUSERSITE=1 "$root/.deps/python/bin/pytest" "$root/tests" --durations=10 \
  "${pytest_options[@]}"
