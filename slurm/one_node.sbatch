#!/usr/bin/env bash
# One rank per GPU on one node. mpirun starts them, so SLURM needs no PMIx.
#   sbatch [--partition=... --account=...] slurm/one_node.sbatch job.yaml [--key value ...]
# Shortly before the time limit it saves a checkpoint and exits with 75. Submit it again to resume.
#SBATCH --job-name=lockstep
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -euo pipefail

job=$SLURM_JOB_ID
# In a job array, one task's id is also the id of the whole array.
if [[ $job == "${SLURM_ARRAY_JOB_ID:-}" ]]; then job+=_$SLURM_ARRAY_TASK_ID; fi
set -- "${@//%a/${SLURM_ARRAY_TASK_ID:-%a}}"

# sbatch runs a copy of this script, so ask SLURM for the path of the original.
original() { scontrol show job "$job" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p'; }
lockstep=${LOCKSTEP_HOME:-$(dirname "$(original)")/..}
if [[ ! -x $lockstep/build/train ]]; then
  echo "$lockstep has no build/train: run launch/setup.sh, or set LOCKSTEP_HOME" >&2
  exit 2
fi

# Without a count, mpirun starts one rank for each task of the allocation.
ranks=${SLURM_NTASKS:-${SLURM_NTASKS_PER_NODE:-}}
# SLURM sends SIGUSR1 only to this process. After exec, env.sh and mpirun pass it on to the ranks.
exec "$lockstep/launch/env.sh" mpirun ${ranks:+-np "$ranks"} "$lockstep/build/train" "$@"
