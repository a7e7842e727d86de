#!/usr/bin/env bash
# Simulate a stenosed vessel, then get its pressure from its velocity. See README.md for the variables.
source "$(dirname "$0")/../openfoam/preamble.sh"

: "${CYCLES:=5}" "${SHAPE:=32,32,64}" "${EPOCHS:=20}"

simulate --cycles "$CYCLES"

lvmodes interpolate "$folder/snapshots" -o "$folder/vessel.zarr" --shape "$SHAPE" \
    --bounds=-0.16,0.16,-0.16,0.22,0.2,2 --dt 0.05 --period 1 |
    lvmodes diano-train - --task fuse --epochs "$EPOCHS"
