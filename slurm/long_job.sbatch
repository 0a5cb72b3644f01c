#!/usr/bin/env bash
# A job that outlasts the time limit: it saves a checkpoint in time and requeues itself until done.
#   sbatch [--partition=... --nodes=...] slurm/long_job.sbatch job.yaml [--key value ...]
# It does not requeue after scancel, an error, or LOCKSTEP_MAX_RESTARTS restarts (default 100).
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
# Survive SIGTERM, so that this script waits for the ranks to save and exit.
trap true TERM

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

# SIGUSR1 would kill train before it has installed its handler. So srun and the ranks start with
# the signal ignored, and the loop below resends it until they exit. multi_node.sbatch explains
# srun's options.
ignoring_usr1=(bash -c 'trap "" USR1; exec "$@"' -)
"${ignoring_usr1[@]}" \
  srun --mpi=pmix ${SLURM_CPUS_PER_TASK:+"--cpus-per-task=$SLURM_CPUS_PER_TASK"} \
  --kill-on-bad-exit=0 --wait=30 \
  "${ignoring_usr1[@]}" "$lockstep/launch/env.sh" "$lockstep/build/train" "$@" &
srun=$!
while sleep 1 || true; kill -0 "$srun" 2>/dev/null; do
  if $warned; then kill -USR1 "$srun" 2>/dev/null || true; fi
done
status=0
wait "$srun" || status=$?

# 75 means "stopped with a checkpoint". A status above 128 after SLURM's warning signal means that
# the signal or the time limit killed the ranks.
[[ $status -eq 75 || ($warned == true && $status -gt 128) ]] || exit "$status"
# Any other state means that the job was cancelled, or pre-empted and requeued by SLURM itself.
state=$(squeue --noheader --jobs="$job" --format='%T %r')
[[ $state == RUNNING* || $state == *TimeLimit ]] || exit "$status"
if ((${SLURM_RESTART_COUNT:-0} >= ${LOCKSTEP_MAX_RESTARTS:-100})); then
  echo "Not requeuing: the job has reached LOCKSTEP_MAX_RESTARTS. Submit it again to resume" >&2
  exit "$status"
fi
echo "Requeuing job $job" >&2
scontrol requeue "$job"
