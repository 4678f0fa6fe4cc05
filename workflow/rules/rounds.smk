rule rounds:
    """Time every arm on every case. One job holds the whole schedule, and all cores."""
    input:
        kernels=rules.build.output.kernels,
        fixtures=each_case(rules.fixture.output.arrays),
        fixture_records=each_case(rules.fixture.output.record),
    output:
        samples="results/rounds/{workload}/{device}.json",
        outputs=directory("results/rounds/{workload}/{device}-outputs"),
    log:
        "results/logs/rounds/{workload}-{device}.log",
    conda:
        "../../envs/conda.yaml"
    threads: workflow.cores
    params:
        spec=spec(PLAN.rounds),
    script:
        "../scripts/job.py"
