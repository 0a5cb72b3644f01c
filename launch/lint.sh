#!/usr/bin/env bash
# Runs every linter, and fails if any of them finds something.
#   launch/lint.sh            All files.
#   launch/lint.sh FILE...    Only those. clang-tidy checks a source file with the rest of its folder,
#                             and a header through the files that use it.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

if [[ $# -gt 0 ]]; then
  files=$(realpath --canonicalize-existing --relative-to="$root" -- "$@")
else
  files=$(cd "$root" && find .ci include launch slurm src tests -type f | sort)
fi
cd "$root"
needs_cuda='^(src/.*/cuda/|tests/null_gpu/|tests/kernels/on_gpu).*'
cuda_sources=$needs_cuda
if [[ $(choose_route) != conda ]]; then
  echo "SKIPPED: clang-tidy on the CUDA sources, which needs the conda route"
  cuda_sources='^$'
fi
install_dependencies python
if grep -q '\.cpp$' <<<"$files"; then install_dependencies cpu; fi
if grep -Eq "$cuda_sources" <<<"$files"; then install_dependencies cuda; fi
tools=$root/.deps/python/bin
failed=()

# check NAME PATTERN EXCEPTION COMMAND...: runs it on the files that match only the first regex.
check() {
  local chosen started=$SECONDS
  mapfile -t chosen < <(grep -E "$2" <<<"$files" | grep -Ev "${3:-^$}")
  ((${#chosen[@]} > 0)) || return 0
  "${@:4}" "${chosen[@]}" || failed+=("$1")
  echo "$1: ${#chosen[@]} files, $((SECONDS - started)) s"
}

# A compile database of its own, as clang cannot read GCC's precompiled headers.
configure_for_clang() {
  local output
  output=$(configure "$1" -B "build/lint-$1" -DCMAKE_DISABLE_PRECOMPILE_HEADERS=ON 2>&1) ||
    fail "$output"
}

# tidy FLAVOR FILE...: a file that the build compiles together with its folder is checked that way.
tidy() {
  local file units
  rm -rf "build/lint-$1"
  configure_for_clang "$1"
  mapfile -t units < <(find "build/lint-$1" -path '*/Unity/*.cxx')
  for file in "${@:2}"; do
    grep --files-with-matches --fixed-strings "/$file\"" "${units[@]}" || echo "$file"
  done | sort --unique | xargs --delimiter='\n' --max-args=1 --max-procs="$(count_workers)" \
    "$tools/clang-tidy" --quiet -p "build/lint-$1"
}

# nvcc's flags mean nothing to clang, so these stand in for the compile database.
tidy_kernels() {
  local prefix=$root/.deps/cuda
  printf '%s\n' "$@" | xargs --delimiter='\n' --max-procs="$(count_workers)" -I FILE \
    "$tools/clang-tidy" --quiet FILE -- -std=c++20 -Iinclude -Wall -Wextra -Wshadow \
    -x cuda --cuda-host-only -nocudalib --cuda-path="$prefix/targets/$(uname -m)-linux" \
    -isystem "$prefix/targets/$(uname -m)-linux/include/cccl" \
    --gcc-toolchain="$prefix" --gcc-triple="$(uname -m)-conda-linux-gnu"
}

check clang-format '\.(c|cpp|cu|h)$' '' "$tools/clang-format" --dry-run --Werror
check shellcheck '\.(sh|sbatch)$|^\.ci/run$' '' "$tools/shellcheck"
check 'ruff check' '\.py$' '' "$tools/ruff" check --quiet
check 'ruff format' '\.py$' '' "$tools/ruff" format --check --quiet
check mypy '\.py$' '/(test_[^/]*|conftest)\.py$' "$tools/mypy" --strict
check 'clang-tidy, CPU' '\.cpp$' "$needs_cuda" tidy cpu
check 'clang-tidy, CUDA' "$cuda_sources"'\.cpp$' '' tidy cuda
check 'clang-tidy, kernels' "$cuda_sources"'\.cu$' '' tidy_kernels

if ((${#failed[@]} > 0)); then
  printf 'FAILED: %s\n' "${failed[@]}" >&2
  exit 1
fi
