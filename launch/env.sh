#!/usr/bin/env bash
# Runs a command with the project's mpirun, compilers and libraries, in the caller's directory.
# LOCKSTEP_FLAVOR (cpu or cuda) picks the installation; the default is the one built last.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)

if [[ $# -eq 0 ]]; then
  echo "usage: launch/env.sh COMMAND [ARGUMENT...]" >&2
  exit 2
fi

flavor=${LOCKSTEP_FLAVOR:-}
if [[ -z $flavor ]]; then
  [[ $(readlink "$root/build/train" || true) == cuda/* ]] && flavor=cuda || flavor=cpu
fi
export LOCKSTEP_PREFIX=$root/.deps/$flavor
if [[ -x $LOCKSTEP_PREFIX/bin/mpirun ]]; then
  export PATH=$LOCKSTEP_PREFIX/bin:$PATH
  CC=$LOCKSTEP_PREFIX/bin/$(uname -m)-conda-linux-gnu-gcc
  export CC CXX=${CC%gcc}g++
  export CUDAHOSTCXX=$CXX
elif [[ ! -d $LOCKSTEP_PREFIX/torch ]]; then # Without conda, .deps has only LibTorch and Arrow.
  echo "launch/env.sh: nothing is installed yet; run launch/setup.sh $flavor" >&2
  exit 2
fi

# Containers and CI run as root, which mpirun otherwise refuses.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
if [[ ${1##*/} == @(mpirun|mpiexec) ]]; then set -- "$root/launch/guard_mpirun.sh" "$@"; fi
exec "$@"
