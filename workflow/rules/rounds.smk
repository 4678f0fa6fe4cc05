rule rounds:
    """Time every arm on every case. One job holds screens, rounds and profiles, and all cores."""
    input:
        build=rules.build.output.build,
        fixtures=each_case(rules.fixture.output.fixture),
        arrays=each_case(rules.fixture.output.arrays),
        programs=each_program(rules.program.output.program),
        built=each_program(rules.program.output.built),
        references=each_case(rules.reference.output.reference),
        gate_inputs=each_case(rules.reference.output.arrays),
        draws=each_case(rules.draws.output.draws),
        drawn=each_case(rules.draws.output.arrays),
        criteria=criteria_of_rounds,
    output:
        measurement="results/rounds/{workload}/{device}.json",
        outputs=directory("results/rounds/{workload}/{device}"),
        params="results/rounds/{workload}/{device}-params.txt",
    log:
        "results/logs/rounds/{workload}-{device}.log",
    conda:
        "../../envs/conda.yaml"
    threads: timing_threads
    resources:
        gpu=GPUS_PER_JOB,
    params:
        job=as_text(JOBS.rounds),
    script:
        "../scripts/job.py"
