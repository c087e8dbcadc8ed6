#!/bin/bash
#SBATCH --job-name=negcal-plan
#SBATCH --array=0-14
#SBATCH --time=01:00:00
#SBATCH --mem=8G
#
# The 15 jobs of one cell, submitted from the directory that contains torch_model.py:
#
#   negcal export RUN --to DIRECTORY --plan
#   sbatch plan.sbatch DIRECTORY DATASET ARM
#   negcal audit DIRECTORY/DATASET/ARM.tsv --scores custom=DIRECTORY/scores/DATASET/ARM
set -euo pipefail
directory=$1 cell=$2/$3 job=$SLURM_ARRAY_TASK_ID

python torch_model.py "$directory/$cell.tsv" "$directory/plan.tsv" "$job" "$directory/scores/$cell/$job.tsv"
