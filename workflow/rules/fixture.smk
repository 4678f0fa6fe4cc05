rule fixture:
    """Draw or read the inputs of one case."""
    output:
        arrays=directory("results/fixture/{workload}/{case}"),
        record="results/fixture/{workload}/{case}.json",
    log:
        "results/logs/fixture/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.specs.fixture),
    script:
        "../scripts/job.py"
