rule reference:
    """Compute the right outputs of one case."""
    input:
        fixture=rules.fixture.output.arrays,
    output:
        arrays="results/reference/{workload}/{case}.npz.lz4",
    log:
        "results/logs/reference/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.reference),
    script:
        "../scripts/job.py"
