#!/bin/bash
# Usage: sbatch examples/slurm.sbatch SWEEP
# If the job is cut short, submit it again: it goes on from where it stopped.
#SBATCH --job-name=gpress
#SBATCH --nodes=2
#SBATCH --gpus-per-node=4
# One rank per GPU, and one more for rank 0, which only writes. The spare rank on other nodes stays idle.
#SBATCH --ntasks-per-node=5
#SBATCH --cpus-per-task=2
#SBATCH --time=04:00:00

source .venv/bin/activate
# Every rank sees all the GPUs of its node, and gpress shares them out.
# Some sites also need --mpi=pmix or --mpi=pmi2; `srun --mpi=list` shows the choices.
srun --gpu-bind=none gpress run "$1"
