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
  # Neither nproc nor /proc/meminfo reflects a container's cgroup limits.
  limit=$(cat /sys/fs/cgroup/memory.max 2>/dev/null) || limit=max
  if [[ $limit != max ]] && ((limit < bytes)); then bytes=$limit; fi
  read -r quota period <<<"$(cat /sys/fs/cgroup/cpu.max 2>/dev/null || echo max)"
  if [[ $quota != max ]] && ((quota / period < cores)); then cores=$((quota / period)); fi
  if ((bytes >> 31 < cores)); then cores=$((bytes >> 31)); fi
  echo $((cores > 1 ? cores : 1))
}

# value_in_flags KEY ARGUMENT...: prints the key's value among train's flags, and fails without one.
value_in_flags() {
  local key=$1 word inside=false status=1
  for word in "${@:2}"; do
    case $word in
      "--$key" | "--$key="*)
        inside=true status=0
        [[ $word != *=* ]] || echo "${word#*=}"
        ;;
      --* | *.yaml | *.yml) inside=false ;;
      *) if $inside; then echo "$word"; fi ;;
    esac
  done
  return "$status"
}

source "$root/launch/dependencies.sh"

# with_flavor FLAVOR COMMAND...
with_flavor() {
  LOCKSTEP_FLAVOR=$1 "$root/launch/env.sh" "${@:2}"
}

# configure FLAVOR [CMAKE OPTION...]
configure() {
  local options=(${LOCKSTEP_WERROR:+"-DLOCKSTEP_WERROR=$LOCKSTEP_WERROR"})
  install_dependencies "$1"
  if [[ $(choose_route) == system ]]; then
    # ccache and ninja are optional.
    type -P ccache >/dev/null || options+=(-DCMAKE_CXX_COMPILER_LAUNCHER=)
    type -P ninja >/dev/null || options+=(-G "Unix Makefiles")
  fi
  with_flavor "$1" cmake -S "$root" --preset "$1" --log-level=WARNING "${options[@]}" "${@:2}"
}

# build FLAVOR TARGET [CMAKE OPTION...]
build() {
  configure "$1" "${@:3}"
  with_flavor "$1" cmake --build "$root/build/$1" --target "$2" \
    --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(count_workers)}"
}

# Points build/train, ./train and env.sh at that flavor (cpu or cuda).
select_flavor() {
  ln -sfn "$1/train" "$root/build/train"
  ln -sfn build/train "$root/train"
}
