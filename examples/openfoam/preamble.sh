# Sourced by a run.sh, with its arguments. Defines $folder, $here, `lvmodes` and `simulate`.
set -euo pipefail

: "${REFINE:=1}" "${PYTHON:=python3}"
folder=${1:?usage: run.sh NEW_FOLDER}
here=$(dirname "$0")

lvmodes() { "$PYTHON" -m lvmodes "$@"; }

simulate() {
    PYTHONPATH=$here/..${PYTHONPATH:+:$PYTHONPATH} \
        "$PYTHON" "$here/simulate.py" "$folder" --refine "$REFINE" "$@"
}
