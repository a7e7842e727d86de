#!/bin/bash
# A compare study as a job array, and a last job that collects the table.
#
#   ./sweep.sh 8 data.zarr --ranks 5,10,20,40 --seeds 3
#
# CPU_JOB and GPU_JOB hold more options for sbatch, such as a partition.
set -euo pipefail
here=$(dirname "$0")
read -ra cpu <<< "${CPU_JOB:-}"
read -ra gpu <<< "${GPU_JOB:-}"
parts=$1
shift

array=$(sbatch --parsable --array="1-$parts" "${gpu[@]}" "$here/sweep.sbatch" "$parts" "$@")
sbatch --parsable --kill-on-invalid-dep=yes -d "afterok:${array%;*}" "${cpu[@]}" \
    "$here/stage.sbatch" compare "$@" -o table.csv
