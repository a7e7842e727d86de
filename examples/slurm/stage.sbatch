#!/bin/bash
# Any lvmodes command on one node. Near its time limit it saves its progress and queues again.
#
#   sbatch stage.sbatch interpolate 40-procs/ -o data.zarr --solver-dt 5e-4 --period 0.8
#
#SBATCH --job-name=lvmodes
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --time=02:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# The signal reaches only what srun starts. export and report start anew, so restarts are counted.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" lvmodes "$@"
code=$?
if ((code == 138 && ${SLURM_RESTART_COUNT:-0} < 20)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit $code
