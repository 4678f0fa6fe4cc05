# Copy this folder, add your partition and account, and name the copy in --profile.
executor: slurm
jobs: 16
slurm-status-command: squeue  # works without accounting; sacct also knows jobs that ended long ago
slurm-init-seconds-before-status-checks: 10
latency-wait: 30  # for a shared file system to show a finished job's files

# One submission, and so one node, builds and times a whole comparison.
groups:
  build: comparison
  program: comparison
  rounds: comparison

default-resources:
  mem_mb: 16000
  runtime: 30  # minutes
  # slurm_partition: gpu
  # slurm_account: mine
set-resources:
  program:  # each adds this to its comparison's request
    mem_mb: 4000
    runtime: 15
  rounds:
    slurm_extra: "'--exclusive'"  # other jobs on the node would disturb the timing
    # gpu_model: h100
