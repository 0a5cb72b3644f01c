# shellcheck shell=bash
# What the scripts in this folder share. It is sourced, not run.
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

fail() {
  echo "${0##*/}: $*" >&2
  exit 2
}

# The GPUs that a job may use. As in CUDA, an entry of CUDA_VISIBLE_DEVICES that names no GPU ends
# that list.
count_gpus() {
  local listing entry count=0
  listing=$(nvidia-smi -L 2>/dev/null) || listing=
  if [[ -z ${CUDA_VISIBLE_DEVICES+set} ]]; then
    grep -c '^GPU ' <<<"$listing" || true
    return
  fi
  for entry in ${CUDA_VISIBLE_DEVICES//,/ }; do
    [[ $listing == *"GPU $entry:"* || $listing == *"(UUID: $entry"* ]] || break
    count=$((count + 1))
  done
  echo "$count"
}

# How many compilers or test processes to run at once: one per core, and 2 GB for each.
count_workers() {
  local cores bytes limit quota period
  cores=$(env -u OMP_NUM_THREADS nproc)
  bytes=$(($(awk '/^MemAvailable:/ { print $2 }' /proc/meminfo) * 1024))
  # A container's limits show in neither figure.
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null) || limit=max
  if [[ $limit != max ]] && ((limit < bytes)); then bytes=$limit; fi
  read -r quota period <<<"$(cat /sys/fs/cgroup/cpu.max 2>/dev/null || echo max)"
  if [[ $quota != max ]] && ((quota / period < cores)); then cores=$((quota / period)); fi
  if ((bytes >> 31 < cores)); then cores=$((bytes >> 31)); fi
  echo $((cores > 1 ? cores : 1))
}

find_conda() {
  local name
  # A shell that has these as functions, which a script does not inherit, exports their paths.
  for name in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if type -P "$name"; then return; fi
  done
  fail "the dependencies come from conda-forge: install micromamba, mamba or conda and put it" \
    "on PATH (see docs/install.md)"
}

# Makes .deps/NAME match its lists in launch/deps. NAME is cpu, cuda or python.
install_dependencies() {
  local name=$1 prefix=$root/.deps/$1 lists=$root/launch/deps packages wanted conda
  local specs=("$lists/$name.txt")
  [[ $name == python ]] || specs+=("$lists/common.txt")
  mapfile -t packages < <(grep -hv '^#' "${specs[@]}" | grep .)
  # An installation does not survive a move, so its place is part of what has to match.
  wanted=$(printf '%s\n' "$prefix" "${packages[@]}")
  [[ $name != python ]] || wanted+=$'\n'$(grep -v '^#' "$lists/requirements.txt")
  [[ $(cat "$prefix/.installed" 2>/dev/null) != "$wanted" ]] || return 0

  conda=$(find_conda)
  echo "Installing the $name dependencies into $prefix" >&2
  # Packaged headers keep their old dates, so a build would not notice that they changed.
  rm -rf "$prefix" "$root/build/$name"
  # The override lets the CUDA packages install on a machine without a driver, a login node say.
  CONDA_OVERRIDE_CUDA=13.0 "$conda" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "${packages[@]}" >&2
  if [[ $name == python ]]; then
    "$prefix/bin/python" -s -m pip install --quiet --no-user --root-user-action=ignore \
      --requirement "$lists/requirements.txt" >&2
  fi
  echo "$wanted" >"$prefix/.installed"
}

# with_flavor FLAVOR COMMAND...
with_flavor() {
  LOCKSTEP_FLAVOR=$1 "$root/launch/env.sh" "${@:2}"
}

# configure FLAVOR [CMAKE OPTION...]
configure() {
  install_dependencies "$1"
  with_flavor "$1" cmake -S "$root" --preset "$1" --log-level=WARNING \
    ${LOCKSTEP_WERROR:+"-DLOCKSTEP_WERROR=$LOCKSTEP_WERROR"} "${@:2}"
}

# build FLAVOR TARGET
build() {
  configure "$1"
  with_flavor "$1" cmake --build "$root/build/$1" --target "$2" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_workers)}"
}

# Makes that flavor the one behind build/train, ./train and env.sh.
select_flavor() {
  ln -sfn "$1/train" "$root/build/train"
  ln -sfn build/train "$root/train"
}
