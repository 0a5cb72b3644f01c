#!/usr/bin/env bash
# Makes build/lockstep-kit.tar.xz, for a GPU node that has PyTorch and no network; see docs/kit.md.
#   launch/kit.sh            For the PyTorch wheel of python3, or of LOCKSTEP_PYTHON.
#   launch/kit.sh VERSION    For PyPI's wheel of that version, which pip puts into .deps.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

python=${LOCKSTEP_PYTHON:-python3}
name=lockstep-kit
archive=$root/build/$name.tar.xz
most_bytes=40000000

find_wheel() {
  local origin
  origin=$("$python" -c 'import importlib.util as u; print(u.find_spec("torch").origin)' 2>/dev/null) ||
    fail "$python has no PyTorch. Set LOCKSTEP_PYTHON, or name the node's version: launch/kit.sh 2.11.0"
  realpath "${origin%/*}"
}

# install_libraries CUDA: the cuda build's libraries, except LibTorch and NCCL.
install_libraries() {
  local pins packages
  pins=$(read_lists "$lists/$(pins_name cuda "$1").txt" "$lists/common.txt" | grep -vE '^(libtorch|nccl)=')
  mapfile -t packages <<<"$pins"
  is_installed kit "$pins" || find_conda >/dev/null ||
    fail "put micromamba, mamba or conda on PATH: a kit carries conda-forge's libraries"
  install_once kit "$pins" create_conda_environment kit "${packages[@]}"
}

pack() {
  local staging=$root/build/kit/staging bytes
  rm -rf "$staging" "$archive"
  with_flavor kit cmake --install "$root/build/kit" --prefix "$staging/$name" >/dev/null
  # conda's libraries come with debugging information. The programs keep their symbols for profilers.
  find "$staging/$name/lib" -type f -name '*.so*' \
    -exec "$root/.deps/kit/bin/$(uname -m)-conda-linux-gnu-strip" --strip-unneeded {} +
  # The programs share most of their code, which a large xz dictionary deduplicates.
  tar --create --owner=0 --group=0 --sort=name --directory "$staging" "$name" |
    xz --x86 --lzma2=preset=6,dict=32MiB >"$staging/packed"
  bytes=$(wc -c <"$staging/packed")
  ((bytes <= most_bytes)) || fail "the kit takes $bytes bytes, and may take $most_bytes; see $staging"
  mv "$staging/packed" "$archive"
  rm -r "$staging"
  echo "Made $archive ($bytes bytes) for PyTorch $version"
}

[[ $# -le 1 && ${1:-2.0.0} =~ ^[0-9]+\.[0-9]+\.[0-9]+$ ]] || fail "usage: launch/kit.sh [PYTORCH VERSION]"
if [[ $# -eq 1 ]]; then
  install_once kit-wheel "torch==$1" \
    pip_install "$python" --no-compile --target "$root/.deps/kit-wheel" "torch==$1"
  torch=$root/.deps/kit-wheel/torch
else
  torch=$(find_wheel)
fi
if [[ ! -d $torch/../nvidia ]] || ! torch_suits cuda 13 "$torch"; then
  fail "$torch is not a pip wheel of PyTorch 2.10 to 2.16 for CUDA 12 or 13"
fi
version=$(awk -F"'" '/^__version__/ { print $2 }' "$torch/version.py")

install_libraries "$(cuda_of_torch "$torch")"
# CMake would keep the libraries that it found in another wheel.
grep -qsxF "LOCKSTEP_TORCH:PATH=$torch" "$root/build/kit/CMakeCache.txt" || rm -rf "$root/build/kit"
with_flavor kit cmake -S "$root" --preset kit --log-level=WARNING -DLOCKSTEP_TORCH="$torch" \
  -DLOCKSTEP_WHEEL="$version" -DLOCKSTEP_WERROR="${LOCKSTEP_WERROR:-OFF}" \
  -DLOCKSTEP_COMMIT="$(git -C "$root" describe --always --dirty 2>/dev/null || echo unknown)"
with_flavor kit cmake --build "$root/build/kit" --target kit \
  --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_workers)}"
pack
