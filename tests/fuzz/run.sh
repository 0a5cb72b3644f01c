#!/usr/bin/env bash
# Builds the fuzzers with ASan and UBSan and runs them. Needs clang 16 or later with libFuzzer.
#   tests/fuzz/run.sh [SECONDS [TARGET...]]    Each target for that long; by default all, for 600.
# FUZZ_CXX names the compiler. The corpora and the failing inputs stay in build/fuzz.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/../../launch/common.sh"

# A target is a program and the seeds that lead it to one group of parsers.
declare -A programs=([table]=data [json]=data [columnar]=data [compressed]=data
  [dataset]=dataset [store]=store [record]=record [job]=job [tokenizer]=tokenizer
  [template]=template [safetensors]=weights [torch_file]=weights)
seconds=${1:-600}
targets=("${@:2}")
((${#targets[@]} > 0)) || targets=("${!programs[@]}")
[[ $seconds =~ ^[1-9][0-9]*$ ]] || fail "usage: tests/fuzz/run.sh [SECONDS [TARGET...]]"
for target in "${targets[@]}"; do
  [[ -v programs[$target] ]] || fail "$target is none of the targets: ${!programs[*]}"
done
compiler=$(type -P "${FUZZ_CXX:-clang++}") || fail "install clang, or name it in FUZZ_CXX"

out=$root/build/fuzz
install_dependencies cpu
install_dependencies python
with_flavor cpu cmake -S "$root/tests/fuzz" -B "$out" -G Ninja --log-level=WARNING \
  -DCMAKE_CXX_COMPILER="$compiler" -DCMAKE_PREFIX_PATH="$root/.deps/cpu"
"$root/.deps/python/bin/python" "$root/tests/fuzz/make_seeds.py" "$out/seeds"

failed=()
for target in "${targets[@]}"; do
  program=${programs[$target]}_fuzzer
  with_flavor cpu cmake --build "$out" --target "$program" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_workers)}"
  mkdir -p "$out/corpus/$target" "$out/findings"
  UBSAN_OPTIONS=print_stacktrace=1 "$out/$program" "$out/corpus/$target" "$out/seeds/$target" \
    -dict="$out/seeds/$target.dict" -max_total_time="$seconds" -max_len=4096 -timeout=20 \
    -artifact_prefix="$out/findings/$target-" || failed+=("$target")
done
if ((${#failed[@]} > 0)); then
  printf "FAILED: %s; its input is in build/fuzz/findings\n" "${failed[@]}" >&2
  exit 1
fi
