rule fixture:
    """Draw or read the inputs of one case."""
    output:
        arrays="results/fixture/{workload}/{case}.npz",
        record="results/fixture/{workload}/{case}.json",
    log:
        "results/logs/fixture/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.fixture),
    script:
        "../scripts/job.py"
