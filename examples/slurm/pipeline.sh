#!/bin/bash
# From a solver's folder to a report, as four jobs. Each starts when its inputs are finished.
#
#   ./pipeline.sh 40-procs/ --shape 64,64,128 --solver-dt 5e-4 --period 0.8
#
# CPU_JOB and GPU_JOB hold more options for sbatch, such as a partition; TRAINING, for ae-train.
set -euo pipefail
here=$(dirname "$0")
read -ra cpu <<< "${CPU_JOB:-}"
read -ra gpu <<< "${GPU_JOB:---nodes=1 --ntasks-per-node=1 --gres=gpu:1 --mem=32G}"
read -ra training <<< "${TRAINING:---arch vae --rank 5}"

submit() { sbatch --parsable --kill-on-invalid-dep=yes "$@" | cut -d';' -f1; }

grid=$(submit "${cpu[@]}" "$here/stage.sbatch" interpolate "$@" -o data.zarr)
pod=$(submit -d "afterok:$grid" "${cpu[@]}" "$here/stage.sbatch" \
    pod data.zarr --center mean -o pod.zarr)
network=$(submit -d "afterok:$grid" "${gpu[@]}" "$here/train.sbatch" \
    ae-train data.zarr "${training[@]}" -o network.zarr)
submit -d "afterok:$pod:$network" "${cpu[@]}" "$here/stage.sbatch" \
    report data.zarr pod.zarr network.zarr -o report.html
