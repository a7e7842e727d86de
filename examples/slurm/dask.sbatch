#!/bin/bash
# interpolate and pod on a Dask cluster that lasts as long as this job, with a worker per task.
#
#   sbatch dask.sbatch 40-procs/ -o data.zarr --shape 256,256,256 --solver-dt 5e-4
#
#SBATCH --job-name=lvmodes-dask
#SBATCH --nodes=16
#SBATCH --ntasks-per-node=4
#SBATCH --cpus-per-task=8
#SBATCH --mem-per-cpu=4G
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

# Whoever can reach a Dask port can run code as you. So each end must show this job's own
# certificate, which lies in a folder that only you can read.
private=$(mktemp -d "$PWD/.dask-XXXXXX")
warned=0
finish() {
    local code=$?
    trap '' USR1
    kill $(jobs -p) 2> /dev/null || true
    rm -rf "$private"
    # Last, since a requeue kills whatever this job still runs.
    if ((warned && code)); then scontrol requeue "$SLURM_JOB_ID"; fi
}
trap finish EXIT
trap 'warned=1; exit 138' USR1
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 \
    -subj /CN=lvmodes -keyout "$private/key.pem" -out "$private/cert.pem" 2> /dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/cert.pem
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/cert.pem"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/key.pem"
done
# Dask's web pages ask for no certificate, so they are switched off.
export DASK_DISTRIBUTED__SCHEDULER__HTTP__ROUTES='[]' DASK_DISTRIBUTED__WORKER__HTTP__ROUTES='[]'
export DASK_DISTRIBUTED__WORKER__PROFILE__ENABLED=False DASK_LOGGING__DISTRIBUTED=warning

memory=$((${SLURM_MEM_PER_CPU:?give --mem-per-cpu, not --mem} * SLURM_CPUS_PER_TASK))MiB
scheduler=$private/scheduler.json
common=(--scheduler-file "$scheduler" --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0)
# Name the fast network, as in INTERFACE=ib0 sbatch ...
if [[ -v INTERFACE ]]; then common+=(--interface "$INTERFACE"); fi

dask scheduler "${common[@]}" --port 0 &
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" --kill-on-bad-exit=0 --wait=0 \
    dask worker "${common[@]}" --no-nanny --nthreads "$SLURM_CPUS_PER_TASK" --memory-limit "$memory" &
# lvmodes sizes its tasks for the workers that it finds. The shell takes a signal only in `wait`.
timeout 600 python -c 'import sys, distributed
distributed.Client(scheduler_file=sys.argv[1]).wait_for_workers(int(sys.argv[2]))' \
    "$scheduler" "$SLURM_NTASKS" &
wait $!

# From here on the shell passes the signal on. It ends the first wait, and the second lets lvmodes
# save its progress while the workers still run.
lvmodes interpolate "$@" --scheduler "$scheduler" | lvmodes pod - --scheduler "$scheduler" &
trap 'warned=1; kill -USR1 %% || true' USR1
wait $! || wait $!
