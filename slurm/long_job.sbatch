#!/usr/bin/env bash
# A job that outlasts the time limit: it saves a checkpoint in time and requeues itself until done.
#   sbatch [--partition=... --nodes=...] slurm/long_job.sbatch job.yaml [--key value ...]
# scancel ends it for good, and so does an error. LOCKSTEP_MAX_RESTARTS [100] bounds the requeues.
#SBATCH --job-name=lockstep
#SBATCH --nodes=1
#SBATCH --gpus-per-node=4
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=4
#SBATCH --time=04:00:00
#SBATCH --signal=B:USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

warned=false
trap 'warned=true' USR1
# Stay until the ranks have saved and gone.
trap true TERM

# sbatch runs a copy of this script, so SLURM has to say where the original is.
original=$(scontrol show job "$SLURM_JOB_ID" | sed -n 's/^ *Command=\(.*\.sbatch\).*/\1/p')
lockstep=${LOCKSTEP_HOME:-$(dirname "$original")/..}
if [[ ! -x $lockstep/build/train ]]; then
  echo "$lockstep has no build/train: run launch/setup.sh, or set LOCKSTEP_HOME" >&2
  exit 2
fi

# Until train has loaded and set its handler, SIGUSR1 would kill it. So srun and the ranks start
# with the signal ignored, and it is repeated until they have stopped. multi_node.sbatch explains
# srun's options.
ignoring_usr1=(bash -c 'trap "" USR1; exec "$@"' -)
"${ignoring_usr1[@]}" \
  srun --mpi=pmix --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=30 \
  "${ignoring_usr1[@]}" "$lockstep/launch/env.sh" "$lockstep/build/train" "$@" &
srun=$!
while sleep 1 || true; kill -0 "$srun" 2>/dev/null; do
  if $warned; then kill -USR1 "$srun" 2>/dev/null || true; fi
done
status=0
wait "$srun" || status=$?

# 75 means "stopped with a checkpoint". Above 128, the warning or the time limit killed the ranks.
[[ $status -eq 75 || ($warned == true && $status -gt 128) ]] || exit "$status"
# Any other state means that the job was cancelled, or pre-empted and requeued by SLURM itself.
state=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format='%T %r')
[[ $state == RUNNING* || $state == *TimeLimit ]] || exit "$status"
if ((${SLURM_RESTART_COUNT:-0} >= ${LOCKSTEP_MAX_RESTARTS:-100})); then
  echo "Not requeuing: the job has reached LOCKSTEP_MAX_RESTARTS. Submit it again to go on" >&2
  exit "$status"
fi
echo "Requeuing job $SLURM_JOB_ID" >&2
scontrol requeue "$SLURM_JOB_ID"
