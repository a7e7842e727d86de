#!/bin/bash
# ae-train or diano-train with one task per GPU. Near its time limit it saves a checkpoint and
# queues again.
#
#   sbatch train.sbatch diano-train data.zarr --task fuse --batch-size 8
#
#SBATCH --job-name=lvmodes-train
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=4
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=8
#SBATCH --mem=128G
#SBATCH --time=08:00:00
#SBATCH --signal=USR1@300
#SBATCH --requeue
#SBATCH --open-mode=append

# The signal reaches only what srun starts.
srun --cpus-per-task="$SLURM_CPUS_PER_TASK" lvmodes "$@"
code=$?
if ((code == 138)); then scontrol requeue "$SLURM_JOB_ID"; fi
exit $code
