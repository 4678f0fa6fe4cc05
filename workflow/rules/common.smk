import shlex

from fusebench.pipeline.gating import DROPPED
from fusebench.pipeline.job_files import to_json
from fusebench.pipeline.tracking import JobParams
from fusebench.planning.config import NAME

# Snakemake puts the interpreter into the command of `script:` unquoted, which breaks on a space.
sys.executable = shlex.quote(sys.executable)

JOBS = JobParams(PLAN, ON_CLUSTER)
GPUS_PER_JOB = int(ON_CLUSTER and PLAN.device_type == "cuda")


localrules:
    tables,
    archive,
    outcome,


wildcard_constraints:
    workload=NAME,
    device=r"cpu|gpu\d+",
    case=r"[0-9a-f]+",
    arm=r"[0-9a-f]+",


def as_text(params_of_job):
    """Snakemake notices any change in a text."""
    return lambda wildcards: to_json(params_of_job(**wildcards))


def each_case(pattern):
    return lambda wildcards: expand(
        pattern, workload=wildcards.workload, case=PLAN.workloads[wildcards.workload].cases.keys()
    )


def each_workload(pattern):
    return expand(pattern, workload=PLAN.workloads.keys())


def each_comparison(pattern):
    return expand(pattern, workload=PLAN.workloads.keys(), device=PLAN.devices.keys())


def each_comparison_and_case(pattern):
    return [
        str(pattern).format(workload=name, device=device, case=case)
        for name, workload in PLAN.workloads.items()
        for device in PLAN.devices
        for case in workload.cases
    ]


def each_program(pattern):
    return lambda wildcards: [
        str(pattern).format(**wildcards, case=case, arm=arm)
        for case, arm in JOBS.programs(**wildcards)
    ]


def plainly_named_outputs():
    """Those without a hash in their name, which a file of the user's could therefore have."""
    declared = (getattr(rules, x.name) for x in workflow.rules)
    patterns = (str(x) for job in declared for x in (*job.output, *job.log))
    return [name for x in patterns if "{case" not in x for name in each_comparison(x)]


def first_outputs():
    """Without these, a workload's whole chain of jobs runs again."""
    return [
        *each_comparison(rules.build.output.build),
        *each_comparison_and_case(rules.fixture.output.fixture),
        *each_comparison(rules.rounds.output.measurement),
    ]


def criteria_of_rounds(wildcards):
    """A refusal comes before any timing, but new criteria measure again only for an arm that the
    old ones had dropped.

    Snakemake overlooks changed parameters behind an ancient input that is itself made anew, so
    the file is ancient only while the parameters are those of the last rounds.
    """
    criteria = str(rules.criteria.output.criteria).format(**wildcards)
    last = Path(str(rules.rounds.output.params).format(**wildcards))
    unchanged = last.exists() and last.read_text() == as_text(JOBS.rounds)(wildcards)
    dropped = Path(str(rules.rounds.output.outputs).format(**wildcards), DROPPED).exists()
    return ancient(criteria) if unchanged and not dropped else criteria


def timing_threads(wildcards):
    """On one machine all cores, so that nothing else runs."""
    return PLAN.workloads[wildcards.workload].options.threads if ON_CLUSTER else workflow.cores
