rule reference:
    """Compute the right outputs of one case."""
    input:
        fixture=rules.fixture.output.fixture,
        arrays=rules.fixture.output.arrays,
    output:
        arrays=directory("results/reference/{workload}/{case}"),
        reference="results/reference/{workload}/{case}.json",
    log:
        "results/logs/reference/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        job=as_text(JOBS.reference),
    script:
        "../scripts/job.py"


rule draws:
    """Draw further inputs for one case, on which an arm that keeps its results is slow."""
    input:
        fixture=rules.fixture.output.fixture,
        arrays=rules.fixture.output.arrays,
    output:
        arrays=directory("results/reference/{workload}/draws/{case}"),
        draws="results/reference/{workload}/draws/{case}.json",
    log:
        "results/logs/draws/{workload}-{case}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        job=as_text(JOBS.draws),
    script:
        "../scripts/job.py"


rule criteria:
    """Settle what the gate demands of each field, and refuse a tolerance that cannot fail."""
    input:
        references=each_case(rules.reference.output.reference),
        arrays=each_case(rules.reference.output.arrays),
        fixtures=each_case(rules.fixture.output.fixture),
    output:
        criteria="results/criteria/{workload}.json",
    log:
        "results/logs/criteria/{workload}.log",
    conda:
        "../../envs/conda.yaml"
    params:
        job=as_text(JOBS.criteria),
    script:
        "../scripts/job.py"
