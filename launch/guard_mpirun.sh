#!/usr/bin/env bash
# Runs mpirun so that what would end the job saves a checkpoint first. env.sh calls this.
#   guard_mpirun.sh mpirun [ARGUMENT...]
# On SIGINT, SIGTERM, SIGHUP or a closed pipe, mpirun kills its ranks within a second. So it runs in
# a session of its own, and gets SIGUSR2 instead, which it forwards to them. Unlike SIGUSR1, that
# ends a rank at once while it has nothing to save.
set -u
caught=(INT TERM HUP XCPU)

# The helpers get whatever is sent to this script's process group.
ignore_signals() { trap '' "${caught[@]}" QUIT USR1 USR2 "$@"; }

[[ -e /dev/fd/0 ]] || exec </dev/null
[[ -e /dev/fd/1 ]] || exec >/dev/null
[[ -e /dev/fd/2 ]] || exec 2>/dev/null

# Keeps reading when its own reader is gone.
relay() {
  ignore_signals
  cat 2>/dev/null || cat >/dev/null
}

# Descriptors 3, 4 and 5 become mpirun's stdin, stdout and stderr.
exec 3<&0 4>&1 5>&2
relays=()
if [[ ! -f /dev/fd/2 ]]; then
  exec 5> >(exec >&2 4>&- && relay)
  relays+=($!)
fi
if [[ /dev/fd/1 -ef /dev/fd/2 ]]; then
  exec 4>&5 # One relay keeps the lines in order.
elif [[ ! -f /dev/fd/1 ]]; then
  exec 4> >(exec 5>&- && relay)
  relays+=($!)
fi
terminal_reader=
if [[ -t 0 ]]; then
  # mpirun reads a terminal only from its foreground. In the background, this cat just ends.
  exec 3< <(ignore_signals TTIN && exec cat <&3 2>/dev/null 4>&- 5>&-)
  terminal_reader=$!
fi

# Descriptor 6 carries mpirun's process id, and a second line once it has exited. If it closes in
# between, as when this script is killed, the job is ended. One signal lets mpirun clean up, and
# more make it give up on hosts that do not answer.
# shellcheck disable=SC2016
watcher='read -r pid && ! read -r && kill -INT "$pid" && sleep 1 &&
  while kill -INT "$pid"; do sleep 0.2; done'
exec 6> >(ignore_signals && exec setsid bash -c "$watcher" &>/dev/null 3<&- 4>&- 5>&-)

# SLURM sends SIGTERM to every process of a job, in whichever session.
if [[ -n ${SLURM_JOB_ID:-} ]] && env --block-signal=TERM true 2>/dev/null; then
  set -- env --block-signal=TERM "$@"
fi
{ echo "$BASHPID" >&6 && exec setsid "$@" <&3 >&4 2>&5 3<&- 4>&- 5>&- 6>&-; } &
mpirun=$!
exec 3<&- 4>&- 5>&-

stopped_by=
sent_at=0
interrupts=0

# shellcheck disable=SC2317,SC2329 # Called by the traps.
end_at_once() { exec 6>/dev/null; }

# shellcheck disable=SC2317,SC2329
stop() {
  # Only Ctrl-C counts: one closed terminal sends several SIGHUPs.
  if [[ $1 == INT ]] && ((++interrupts > 1)); then end_at_once; fi
  [[ -z $stopped_by ]] || return 0
  stopped_by=$1
  kill -USR2 "$mpirun" 2>/dev/null
  sent_at=$SECONDS
  echo "SIG$1: stopping; a training run saves a checkpoint first. Ctrl-C twice ends it at once" >&2
}

# shellcheck disable=SC2064 # The name is meant to expand now.
for name in "${caught[@]}"; do trap "stop $name" "$name"; done
# shellcheck disable=SC2064
for name in USR1 USR2 CONT; do trap "kill -$name $mpirun 2>/dev/null" "$name"; done
trap 'kill -TSTP "$mpirun" && kill -STOP $$' TSTP
trap end_at_once QUIT
trap : PIPE

# Not `wait`, which loses one of two signals that come together, as a closed terminal's do. Reading
# a pipe that stays empty sleeps without starting a process.
exec 7<> <(:)
while kill -0 "$mpirun" 2>/dev/null; do
  read -rt 0.05 -u 7
  kill -0 "$terminal_reader" 2>/dev/null || terminal_reader= # Its id may be reused.
  # mpirun drops a signal that comes before the ranks have started.
  if [[ -n $stopped_by ]] && ((SECONDS > sent_at + 1)); then
    kill -USR2 "$mpirun" 2>/dev/null
    sent_at=$SECONDS
  fi
done
ignore_signals CONT
wait "$mpirun"
status=$?
{
  echo >&6
  [[ -z $terminal_reader ]] || kill -KILL "$terminal_reader"
  # Lets the last lines appear, but an ssh to a lost host may hold a relay open for long.
  for relay in ${relays[@]+"${relays[@]}"}; do
    for _ in {1..100}; do if kill -0 "$relay"; then sleep 0.01; else break; fi; done
  done
} 2>/dev/null

# Ranks that did not save report the signal that the user sent.
if [[ -n $stopped_by ]] && ((status == 128 + $(kill -l USR2) || (interrupts > 1 && status == 1))); then
  status=$((128 + $(kill -l "$stopped_by")))
fi
exit "$status"
