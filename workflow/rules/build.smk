rule build:
    """Compile the kernels of one workload for one device."""
    output:
        kernels="results/build/{workload}/{device}.json",
    log:
        "results/logs/build/{workload}-{device}.log",
    conda:
        "../../envs/conda.yaml"
    resources:
        gpu=GPUS_PER_JOB,
    params:
        spec=spec(PLAN.specs.build),
    script:
        "../scripts/job.py"
