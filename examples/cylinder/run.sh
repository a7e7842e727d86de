#!/usr/bin/env bash
# Simulate a cylinder's wake, then compress it and march it. See README.md for the variables.
source "$(dirname "$0")/../openfoam/preamble.sh"

: "${SNAPSHOTS:=500}" "${NODES:=64}" "${EPOCHS:=40}"

simulate --snapshots "$SNAPSHOTS"

wake=$folder/wake.zarr
lvmodes interpolate "$folder/snapshots" -o "$wake" --fields velocity,Vorticity \
    --shape "$NODES,$NODES" --bounds=1,11,-2.5,2.5 --dt 0.1
"$PYTHON" "$here/strouhal.py" "$wake"

lvmodes diano-train "$wake" --task static --epochs "$EPOCHS" -o "$folder/static.zarr"

# A shedding period is 61 snapshots. The vortices cross 0.85% of the box in each.
lvmodes diano-train "$wake" --task march --fourier-modes 8 --horizon 61 -o "$folder/march.zarr" \
    --latent-velocity 0.85,0 --learn velocity,viscosity --epochs $(((EPOCHS + 3) / 4)) |
    lvmodes reconstruct - --steps 61
