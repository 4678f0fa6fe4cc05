import shlex

# Snakemake puts the interpreter into the command of `script:` unquoted, which breaks on a space.
sys.executable = shlex.quote(sys.executable)


wildcard_constraints:
    workload=r"\w+",
    device=r"cpu|gpu\d+",
    case=r"[0-9a-f]+",


def spec(of_job):
    """As text, because Snakemake then notices any change in it."""
    return lambda wildcards: json.dumps(of_job(**wildcards))


def each_case(pattern):
    return lambda wildcards: expand(
        pattern, workload=wildcards.workload, case=PLAN.cases(wildcards.workload)
    )


def each_comparison(pattern):
    return [str(pattern).format(**comparison) for comparison in PLAN.comparisons()]


def each_comparison_and_case(pattern):
    return [
        str(pattern).format(**comparison, case=case)
        for comparison in PLAN.comparisons()
        for case in PLAN.cases(comparison["workload"])
    ]
