rule rounds:
    """Time every arm on every case. One job holds screens, rounds and profiles, and all cores."""
    input:
        kernels=rules.build.output.kernels,
        fixtures=each_case(rules.fixture.output.arrays),
        fixture_records=each_case(rules.fixture.output.record),
        programs=each_program(rules.program.output.built),
        program_records=each_program(rules.program.output.record),
        references=early_references,
        # A refusal comes before any timing. A new tolerance measures again only for a screen.
        criteria=ancient(str(rules.criteria.output.criteria)),
    output:
        samples="results/rounds/{workload}/{device}.json",
        outputs=directory("results/rounds/{workload}/{device}-outputs"),
    log:
        "results/logs/rounds/{workload}-{device}.log",
    conda:
        "../../envs/conda.yaml"
    threads: timing_threads
    resources:
        gpu=GPUS_PER_JOB,
    params:
        spec=spec(PLAN.rounds),
    script:
        "../scripts/job.py"
