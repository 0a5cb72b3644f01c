# shellcheck shell=bash disable=SC2154
# Installs dependencies into .deps. Sourced by common.sh, which sets $root.
lists=$root/launch/deps

read_lists() {
  grep -h '^[^#]' "$@"
}

find_conda() {
  local name
  # These may be shell functions, which scripts do not inherit, so also try the exported paths.
  for name in micromamba "${MAMBA_EXE:-}" mamba conda "${CONDA_EXE:-}"; do
    if type -P "$name"; then return; fi
  done
  return 1
}

# Where dependencies come from: conda, apt or system. The choice sticks until LOCKSTEP_DEPS is set.
choose_route() {
  local route=${LOCKSTEP_DEPS:-$(cat "$root/.deps/.route" 2>/dev/null)}
  if [[ -z $route && -z ${LOCKSTEP_TORCH:-} ]]; then
    if compgen -G "$root/.deps/*/.installed" >/dev/null || find_conda >/dev/null; then route=conda; fi
  fi
  if [[ -z $route ]]; then
    if type -P apt-get >/dev/null; then route=apt; else route=system; fi
  fi
  [[ $route =~ ^(conda|apt|system)$ ]] || fail "LOCKSTEP_DEPS must be conda, apt or system, not $route"
  echo "$route"
}

# The newest major version of CUDA to use. A checkout that has needed 12 stays on it, since a login
# node often has no driver, or a different one from the GPU nodes.
choose_cuda() {
  local driver
  if [[ -n ${LOCKSTEP_CUDA_VERSION:-} ]]; then
    [[ $LOCKSTEP_CUDA_VERSION =~ ^1[23]$ ]] ||
      fail "LOCKSTEP_CUDA_VERSION must be 12 or 13, not $LOCKSTEP_CUDA_VERSION"
    echo "$LOCKSTEP_CUDA_VERSION"
    return
  fi
  driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
  if [[ $driver =~ ^([0-9]+)[0-9.]* ]] && ((BASH_REMATCH[1] < 580)); then
    ((BASH_REMATCH[1] >= 525)) ||
      fail "NVIDIA driver ${BASH_REMATCH[0]} is too old: CUDA 12 needs 525, and CUDA 13 needs 580." \
        "Update it, run launch/setup.sh cpu, or set LOCKSTEP_CUDA_VERSION to build for another machine"
    echo 12
  else
    cat "$root/.deps/.cuda" 2>/dev/null || echo 13
  fi
}

# pins_name NAME CUDA: the base name of the package lists in launch/deps.
pins_name() {
  if [[ $1 == cuda && $2 == 12 ]]; then echo cuda12; else echo "$1"; fi
}

# is_installed NAME PINS. An installation is not relocatable, so its path has to match too.
is_installed() {
  [[ $(cat "$root/.deps/$1/.installed" 2>/dev/null) == "$root/.deps/$1"$'\n'"$2" ]]
}

# install_once NAME PINS COMMAND...: reinstalls .deps/NAME with COMMAND unless it has those pins.
install_once() {
  local prefix=$root/.deps/$1
  if is_installed "$1" "$2"; then return; fi
  echo "Installing the $1 dependencies into $prefix" >&2
  # Packaged headers keep their old dates, so a build would not notice that they changed.
  rm -rf "$prefix" "$root/build/$1"
  "${@:3}" >&2
  printf '%s\n' "$prefix" "$2" >"$prefix/.installed"
}

# pip_install PYTHON ARGUMENT...
pip_install() {
  PIP_ROOT_USER_ACTION=ignore "$1" -m pip install --quiet --no-user "${@:2}"
}

# create_conda_environment NAME PACKAGE...
create_conda_environment() {
  local prefix=$root/.deps/$1
  # The override lets the CUDA packages install on a machine without a driver, a login node say.
  CONDA_OVERRIDE_CUDA=13.0 "$(find_conda)" create --yes --quiet --prefix "$prefix" \
    --override-channels --channel conda-forge "${@:2}"
  if [[ $1 == python ]]; then
    PYTHONNOUSERSITE=1 pip_install "$prefix/bin/python" --requirement "$lists/requirements.txt"
  fi
}

# install_from_conda NAME CUDA
install_from_conda() {
  local specs=("$lists/$(pins_name "$@").txt") packages stamp
  [[ $1 == python || $1 == llama ]] || specs+=("$lists/common.txt")
  mapfile -t packages < <(read_lists "${specs[@]}")
  [[ $1 != python ]] || specs+=("$lists/requirements.txt")
  stamp=$(read_lists "${specs[@]}")
  is_installed "$1" "$stamp" || find_conda >/dev/null ||
    fail "put micromamba, mamba or conda on PATH, or set LOCKSTEP_DEPS=apt (see docs/install.md)"
  install_once "$1" "$stamp" create_conda_environment "$1" "${packages[@]}"
}

may_use_sudo() {
  # On a cluster, a refused sudo is reported to the administrators.
  type -P sudo >/dev/null &&
    { [[ " $(id -nG) " =~ \ (sudo|admin|wheel)\  ]] || sudo -n -l apt-get &>/dev/null; }
}

install_apt_packages() {
  local installed missing as_root=()
  # shellcheck disable=SC2016
  installed=$(dpkg-query --show --showformat='${Package} ${db:Status-Status}\n')
  mapfile -t missing < <(read_lists "$lists/apt.txt" |
    grep -vxFf <(awk '$2 == "installed" { print $1 }' <<<"$installed"))
  ((${#missing[@]} > 0)) || return 0
  local install=(apt-get install --yes --no-install-recommends "${missing[@]}")
  if (($(id -u) != 0)); then
    may_use_sudo || fail "some packages are missing. Have this run as root:"$'\n'"  ${install[*]}" \
      $'\n'"Without root, install micromamba, or set LOCKSTEP_DEPS=system to use libraries of" \
      "your own (see docs/install.md)"
    as_root=(sudo)
  fi
  echo "Running: ${as_root[*]} ${install[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive "${install[@]}" -qq >&2
}

# The major version of CUDA that the LibTorch in a folder links.
cuda_of_torch() {
  grep -aoE 'libcudart[-0-9a-f]*\.so\.[0-9]+' "$1/lib/libc10_cuda.so" | awk -F. 'NR == 1 { print $3 }'
}

# torch_runs_on FLAVOR CUDA FOLDER
torch_runs_on() {
  [[ $1 == cpu || $(cuda_of_torch "$3") -le $2 ]]
}

# torch_suits FLAVOR CUDA FOLDER
torch_suits() {
  [[ -f $3/lib/libtorch_$1.so ]] && torch_runs_on "$@" &&
    grep -qsE '^#define TORCH_VERSION_MINOR 1[0-6]$' "$3/include/torch/headeronly/version.h"
}

# find_torch FLAVOR CUDA: the folder of a LibTorch that the machine has already; nothing, if the
# pinned wheel is to be used.
find_torch() {
  local own=$root/.deps/$1/torch folder
  if [[ -n ${LOCKSTEP_TORCH:-} ]]; then
    [[ -f $LOCKSTEP_TORCH/lib/libtorch_$1.so ]] ||
      fail "LOCKSTEP_TORCH must be LibTorch's folder, but $LOCKSTEP_TORCH has no lib/libtorch_$1.so"
    folder=$(realpath "$LOCKSTEP_TORCH")
    torch_runs_on "$@" "$folder" ||
      fail "the LibTorch in $folder is for CUDA $(cuda_of_torch "$folder"), but the driver or" \
        "LOCKSTEP_CUDA_VERSION asks for CUDA $2 (see docs/install.md)"
  elif [[ -d $own ]] && torch_runs_on "$@" "$own"; then
    folder=$(realpath "$own")
  else
    folder=$(python3 -c 'import importlib.util as u; print(u.find_spec("torch").origin)' 2>/dev/null) || return 0
    folder=$(realpath "${folder%/*}")
    torch_suits "$@" "$folder" || return 0
  fi
  [[ $folder == "$(realpath -m "$root/.deps/$1")/torch" ]] || echo "$folder"
}

link_torch() {
  mkdir -p "$root/.deps/$1"
  ln -s "$2" "$root/.deps/$1/torch"
}

# install_torch FLAVOR CUDA
install_torch() {
  local pins folder
  pins=$lists/wheel-$(pins_name "$@").txt
  local options=(--no-compile --target "$root/.deps/$1" --requirement "$pins")
  folder=$(find_torch "$@")
  if [[ -n $folder ]]; then
    install_once "$1" "$folder" link_torch "$1" "$folder"
    return
  fi
  type -P python3 >/dev/null || fail "set LOCKSTEP_TORCH to LibTorch's folder, or install python3 and pip"
  [[ $1 == cuda ]] || options+=(--no-deps)
  install_once "$1" "$(read_lists "$pins")" pip_install python3 "${options[@]}"
}

# install_arrow FLAVOR: beside LibTorch, so that installing Lockstep copies it too.
install_arrow() {
  local pins=$lists/wheel-arrow.txt
  if [[ -n ${LOCKSTEP_ARROW:-} ]]; then
    [[ -f $LOCKSTEP_ARROW/include/parquet/arrow/reader.h ]] ||
      fail "LOCKSTEP_ARROW must be Apache Arrow's folder, but $LOCKSTEP_ARROW has no include/parquet"
    install_once "$1/arrow" "$(realpath "$LOCKSTEP_ARROW")" link_arrow "$1"
  elif [[ ! -L $root/.deps/$1/arrow/pyarrow ]]; then
    type -P python3 >/dev/null || fail "set LOCKSTEP_ARROW to Apache Arrow's folder, or install python3 and pip"
    install_once "$1/arrow" "$(read_lists "$pins")" pip_install python3 \
      --no-compile --no-deps --target "$root/.deps/$1/arrow" --requirement "$pins"
  fi
}

link_arrow() {
  mkdir -p "$root/.deps/$1/arrow"
  ln -s "$(realpath "$LOCKSTEP_ARROW")" "$root/.deps/$1/arrow/pyarrow"
}

create_venv() {
  python3 -m venv "$root/.deps/python"
  pip_install "$root/.deps/python/bin/python" "$@"
}

install_venv() {
  local pins
  mapfile -t pins < <(read_lists "$lists/venv.txt" "$lists/requirements.txt" | awk -F== '!seen[$1]++')
  install_once python "${pins[*]}" create_venv "${pins[@]}"
}

# Makes .deps/NAME match its lists in launch/deps. NAME is cpu, cuda or python.
install_dependencies() {
  local route cuda=
  route=$(choose_route)
  if [[ $1 == cuda ]]; then cuda=$(choose_cuda); fi
  if [[ $route == conda ]]; then
    install_from_conda "$1" "$cuda"
    rm -f "$root/.deps/.route"
  else
    if [[ $route == apt ]]; then install_apt_packages; fi
    if [[ $1 == python ]]; then
      install_venv
    else
      install_torch "$1" "$cuda"
      install_arrow "$1"
    fi
    echo "$route" >"$root/.deps/.route"
  fi
  case $cuda in
    12) echo 12 >"$root/.deps/.cuda" ;;
    13) rm -f "$root/.deps/.cuda" ;;
  esac
}
