#!/usr/bin/env bash
# Runs train on this machine, with one rank for each GPU that the job chooses.
#   launch/local.sh job.yaml [--key value ...]
# That is each GPU in `devices`, else each visible one. A job on CPUs gets one rank.
set -euo pipefail
source "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# This only counts ranks: train reads the job itself, and refuses a count that does not fit.
# It prints a key's value, and fails if it is not set.
value_in_file() {
  awk -v key="$1" '
    { sub(/^\357\273\277/, ""); sub(/(^|[ \t])#.*/, "") }
    /^[A-Za-z_]/ { inside = sub("^" key "[ \t]*:", ""); found = found || inside }
    inside { sub(/^[ \t]*- /, ""); print }
    END { exit !found }' "$2"
}

find_job_file() {
  local word flags_began=false
  for word in "$@"; do
    if [[ $word == --* ]]; then flags_began=true; fi
    if [[ -f $word && ($flags_began == false || $word =~ \.ya?ml$) ]]; then
      echo "$word"
      return
    fi
  done
  echo /dev/null
}

# The words of a key's value, without YAML's punctuation. Flags win over the job file.
setting() {
  { value_in_flags "$@" || value_in_file "$1" "$(find_job_file "${@:2}")"; } | tr "][,\"'\r\n" ' '
}

count_ranks() {
  local key value devices
  for key in use_cpu no_cuda; do
    if value=$(setting "$key" "$@") && [[ ! ${value,,} =~ false|no|off|0 ]]; then
      echo 1
      return
    fi
  done
  read -ra devices <<<"$(setting devices "$@")"
  case ${devices[*]} in
    "" | auto | cuda | null | "~") count_gpus ;;
    *) echo "${#devices[@]}" ;;
  esac
}

[[ $# -gt 0 ]] || fail "usage: launch/local.sh job.yaml [--key value ...]"
[[ -x $root/build/train ]] || fail "nothing is built yet; run launch/setup.sh"

ranks=$(count_ranks "$@")
launcher=()
if ((ranks > 1)); then launcher=(mpirun --oversubscribe -np "$ranks"); fi
exec "$root/launch/env.sh" "${launcher[@]}" "$root/build/train" "$@"
