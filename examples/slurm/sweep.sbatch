#!/bin/bash
# One part of a compare study, as a task of a job array. sweep.sh submits it.
#
#   sbatch --array=3,7 sweep.sbatch 8 data.zarr --seeds 3     # parts 3 and 7 of 8 once more
#
#SBATCH --job-name=lvmodes-sweep
#SBATCH --ntasks=1
#SBATCH --gres=gpu:1
#SBATCH --cpus-per-task=8
#SBATCH --mem=32G
#SBATCH --time=04:00:00
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append

# The number of parts is an argument, since SLURM's own count changes when some are resubmitted.
parts=$1
shift
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" lvmodes compare "$@" --part "$SLURM_ARRAY_TASK_ID/$parts"
code=$?
if ((code == 138)); then scontrol requeue "${SLURM_ARRAY_JOB_ID}_$SLURM_ARRAY_TASK_ID"; fi
exit $code
