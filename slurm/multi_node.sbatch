#!/usr/bin/env bash
# One rank per GPU on several nodes, started by srun over PMIx.
#   sbatch [--partition=... --nodes=...] slurm/multi_node.sbatch job.yaml [--key value ...]
# Shortly before the time limit it saves a checkpoint and exits with 75. Submit it again to go on.
#SBATCH --job-name=lockstep
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@300
#SBATCH --open-mode=append
set -euo pipefail

# sbatch runs a copy of this script, so SLURM has to say where the original is.
original=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p')
lockstep=${LOCKSTEP_HOME:-$(dirname "$original")/..}
if [[ ! -x $lockstep/build/train ]]; then
  echo "$lockstep has no build/train: run launch/setup.sh, or set LOCKSTEP_HOME" >&2
  exit 2
fi

# --kill-on-bad-exit would kill ranks that are about to exit with 75 too, and hide that code.
# --wait gives them time, and still ends a job that has lost a rank.
srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=30 \
  "$lockstep/launch/env.sh" "$lockstep/build/train" "$@"
