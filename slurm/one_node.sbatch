#!/usr/bin/env bash
# One rank per GPU on one node. mpirun starts them, so SLURM needs no PMIx.
#   sbatch [--partition=... --account=...] slurm/one_node.sbatch job.yaml [--key value ...]
# Shortly before the time limit it saves a checkpoint and exits with 75. Submit it again to go on.
#SBATCH --job-name=lockstep
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --open-mode=append
set -euo pipefail

# sbatch runs a copy of this script, so SLURM has to say where the original is.
original=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p')
lockstep=${LOCKSTEP_HOME:-$(dirname "$original")/..}
if [[ ! -x $lockstep/build/train ]]; then
  echo "$lockstep has no build/train: run launch/setup.sh, or set LOCKSTEP_HOME" >&2
  exit 2
fi

# The signal goes to this process alone. With exec that is mpirun, which passes it on.
exec "$lockstep/launch/env.sh" mpirun -np "$SLURM_NTASKS" "$lockstep/build/train" "$@"
