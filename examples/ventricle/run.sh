#!/usr/bin/env bash
# Simulate the ventricle on one core and write its snapshots. See README.md for the variables,
# whose defaults give the series shipped with lvmodes.
set -euo pipefail

: "${CORE:=9}" "${SHELL_LAYERS:=3}" "${AXIAL:=24}" "${STEPS:=1000}"
: "${DROP:=2}" "${KEEP:=5}" "${BITS:=10}" "${PYTHON:=python3}"

fail() {
    echo "run.sh: $1" >&2
    exit 1
}

(($# == 2)) || fail "usage: run.sh CASE_DIR OUT_DIR"
case_dir=$1
out_dir=$2
here=$(dirname "$0")

# Check now what would otherwise show only after the solver has run.
for folder in "$case_dir" "$out_dir"; do
    [[ ! -e $folder ]] || fail "$folder exists; name a new folder, so that two runs cannot mix"
done
((DROP >= 1 && KEEP >= 1)) || fail "DROP and KEEP must be at least 1"
((BITS >= 1 && BITS <= 23)) || fail "BITS must be between 1 and 23"
command -v pimpleFoam > /dev/null || fail "pimpleFoam is not on PATH; activate OpenFOAM v2412"

"$PYTHON" "$here/make_case.py" "$case_dir" --core "$CORE" --shell "$SHELL_LAYERS" \
    --axial "$AXIAL" --steps "$STEPS" --cycles $((DROP + KEEP))

log=$case_dir/log.pimpleFoam
echo "solving $((DROP + KEEP)) cycles; the log is $log"
pimpleFoam -case "$case_dir" > "$log" 2>&1 || fail "pimpleFoam failed; see $log"

"$PYTHON" "$here/pack.py" "$case_dir" "$out_dir" --drop "$DROP" --keep "$KEEP" --bits "$BITS"

printf '\nNext:\n  lvmodes interpolate %q --dt 0.05 --period 1 -o ventricle.zarr' "$out_dir"
echo ' | lvmodes pod - --tol 1e-3 | lvmodes spectra -'
