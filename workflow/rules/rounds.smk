rule rounds:
    """Time every arm on every case. One job holds screens, rounds and profiles, and all cores."""
    input:
        kernels=rules.build.output.kernels,
        fixtures=each_case(rules.fixture.output.arrays),
        fixture_records=each_case(rules.fixture.output.record),
        programs=each_program(rules.program.output.built),
        program_records=each_program(rules.program.output.record),
        references=early_references,
        criteria=criteria_of_rounds,
    output:
        samples="results/rounds/{workload}/{device}.json",
        outputs=directory("results/rounds/{workload}/{device}-outputs"),
        spec_digest="results/rounds/{workload}/{device}-spec.txt",
    log:
        "results/logs/rounds/{workload}-{device}.log",
    conda:
        "../../envs/conda.yaml"
    threads: timing_threads
    resources:
        gpu=GPUS_PER_JOB,
    params:
        spec=spec(PLAN.specs.rounds),
    script:
        "../scripts/job.py"
