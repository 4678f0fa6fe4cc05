rule gate:
    """Compare the timed calls' outputs with the reference."""
    input:
        samples=rules.rounds.output.samples,
        outputs=rules.rounds.output.outputs,
        reference=rules.reference.output.arrays,
        criteria=rules.criteria.output.criteria,
    output:
        checks="results/gate/{workload}/{device}/{case}.json",
    log:
        "results/logs/gate/{workload}-{device}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.specs.gate),
    script:
        "../scripts/job.py"
