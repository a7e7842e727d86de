#!/usr/bin/env bash
# Simulate a 2D stenosis, then march it on a line. See README.md for the variables.
source "$(dirname "$0")/../openfoam/preamble.sh"

: "${CYCLES:=5}" "${NODES:=64}" "${EPOCHS:=30}"

simulate --cycles "$CYCLES"

# The box holds the jet and the recirculation behind the plaque, up to just inside the walls.
lvmodes interpolate "$folder/snapshots" -o "$folder/flow.zarr" --shape "$NODES,$NODES" \
    --bounds=1.3,3.1,-0.1476,0.1476 --dt 0.01 --period 1 |
    lvmodes derive - --fields vorticity -o "$folder/stenosis.zarr"

for line in line-x line-y; do
    lvmodes diano-train "$folder/stenosis.zarr" --task reduce --pde $line --fourier-modes 8 \
        --epochs "$EPOCHS"
done
