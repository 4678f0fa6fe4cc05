rule reference:
    """Compute the right outputs of one case."""
    input:
        fixture=rules.fixture.output.arrays,
    output:
        arrays=directory("results/reference/{workload}/{case}"),
    log:
        "results/logs/reference/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.specs.reference),
    script:
        "../scripts/job.py"


rule criteria:
    """Settle what the gate demands of each field, and refuse a tolerance that cannot fail."""
    input:
        references=each_case(rules.reference.output.arrays),
        fixture_records=each_case(rules.fixture.output.record),
    output:
        criteria="results/criteria/{workload}.json",
    log:
        "results/logs/criteria/{workload}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        spec=spec(PLAN.specs.criteria),
    script:
        "../scripts/job.py"
