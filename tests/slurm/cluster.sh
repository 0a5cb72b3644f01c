#!/usr/bin/env bash
# A private one-node SLURM on loopback, for tests. It needs root and Debian's packages.
#   cluster.sh install         Installs the packages, without starting their system daemons.
#   cluster.sh start FOLDER    Starts it. Clients need SLURM_CONF=FOLDER/slurm.conf.
#   cluster.sh stop FOLDER     Cancels its jobs and stops it.
set -euo pipefail

install_packages() {
  local packages=(slurmctld slurmd slurm-client munge libpmix-dev iproute2)
  local installed policy=/usr/sbin/policy-rc.d
  installed=$(dpkg-query -W -f '${Status}\n' "${packages[@]}" 2>/dev/null | grep -c 'ok installed') || true
  ((installed < ${#packages[@]})) || return 0
  # Debian starts a daemon as it installs it, unless this script forbids that.
  if [[ ! -e $policy ]]; then
    trap 'rm -f /usr/sbin/policy-rc.d' EXIT
    printf '#!/bin/sh\nexit 101\n' >"$policy"
    chmod +x "$policy"
  fi
  apt-get update -qq
  DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${packages[@]}"
  # Nor should they start at the next boot.
  if [[ -d /run/systemd/system ]]; then systemctl disable slurmctld slurmd; fi
}

# Below the range that the kernel hands out, so that no other program takes it meanwhile.
free_port() {
  local port=$(($1 + RANDOM % 5000))
  while ss -Htan "sport = :$port" | grep -q .; do port=$((port + 1)); done
  echo "$port"
}

# The node claims the cores and GPUs that the shipped scripts ask for. Its GPUs are dummy files.
write_config() {
  cat >"$SLURM_CONF" <<EOF
ClusterName=lockstep
SlurmctldHost=$(hostname -s)(127.0.0.1)
SlurmctldPort=$(free_port 20000)
SlurmdPort=$(free_port 26000)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket=$folder/munge.socket,cred_expire=5
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
SlurmctldLogFile=$folder/slurmctld.log
SlurmdLogFile=$folder/slurmd.log
TmpFS=$folder
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
GresTypes=gpu
NodeName=$(hostname -s) NodeAddr=127.0.0.1 CPUs=32 Gres=gpu:4
PartitionName=normal Nodes=ALL Default=YES PriorityTier=1
PartitionName=urgent Nodes=ALL PriorityTier=2
EOF
  touch "$folder"/gpu{0..3}
  echo "Name=gpu File=$folder/gpu[0-3]" >"$folder/gres.conf"
}

# wait_until COMMAND...
wait_until() {
  local deadline=$((SECONDS + 60))
  until "$@"; do
    ((SECONDS < deadline)) || return 1
    sleep 0.2
  done
}

node_is_idle() { [[ $(sinfo --noheader --Node --partition=normal --format=%t) == idle ]]; }
queue_is_empty() { [[ -z $(squeue --noheader) ]]; }
has_ended() { [[ ! $(cat "/proc/$1/status" 2>/dev/null) =~ State:.[^Z] ]]; }

start() {
  mkdir -p "$folder"/{state,spool}
  write_config
  mungekey --create --force --keyfile="$folder/munge.key"
  munged --force --key-file="$folder/munge.key" --socket="$folder/munge.socket" \
    --pid-file="$folder/munged.pid" --log-file="$folder/munged.log" --seed-file="$folder/munged.seed"
  slurmctld
  slurmd
  if ! wait_until node_is_idle; then
    tail "$folder"/*.log >&2
    return 1
  fi
}

stop() {
  local daemon pid
  # Without its file, scancel would turn to the site's own cluster.
  [[ -f $SLURM_CONF ]] || return 0
  scancel --user=root && wait_until queue_is_empty || echo "some jobs did not end" >&2
  for daemon in slurmd slurmctld munged; do
    pid=$(cat "$folder/$daemon.pid" 2>/dev/null) || continue
    kill "$pid" || continue
    wait_until has_ended "$pid" || kill -KILL "$pid"
  done
}

case ${1:-}:$# in
  install:1) install_packages ;;
  start:2 | stop:2)
    folder=$(realpath "$2")
    export SLURM_CONF=$folder/slurm.conf PATH=$PATH:/usr/sbin
    if [[ $1 == start ]]; then start; else stop; fi
    ;;
  *)
    echo "usage: cluster.sh install | start FOLDER | stop FOLDER" >&2
    exit 2
    ;;
esac
