# config -> build, fixture -> program, reference -> criteria, rounds -> gate -> tables -> archive
# -> outcome
#
# results/<stage>/<workload>/...   scratch; a case is named by a hash of its parameters
# reports/<run>/                   one folder per run; reports/latest is the newest
import json
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whatever copy is installed.
ROOT = Path(workflow.basedir)
sys.path[:0] = [str(ROOT / "kernels"), str(ROOT / "workflow")]

from fusebench import InputError, invocation
from fusebench.archive.folders import forget_deleted_run
from fusebench.config import NAME
from fusebench.config_file import read_config
from fusebench.plan import Plan


configfile: ROOT / "config/config.yaml"


ON_CLUSTER = invocation.on_cluster(workflow)
try:
    for file in workflow.configfiles:
        read_config(Path(file))  # refuses repeated keys, which Snakemake lets pass
    PLAN = Plan(config, invocation.bases(workflow.configfiles), ON_CLUSTER)
except InputError as error:
    invocation.exit_with(error)


include: "workflow/rules/common.smk"
include: "workflow/rules/build.smk"
include: "workflow/rules/fixture.smk"
include: "workflow/rules/program.smk"
include: "workflow/rules/reference.smk"
include: "workflow/rules/rounds.smk"
include: "workflow/rules/gate.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/report.smk"


invocation.own_jobs()
if workflow.is_main_process and not workflow.output_settings.dryrun:
    invocation.begin(each_comparison(rules.rounds.output.samples))
    invocation.drop_untracked(first_outputs())
forget_deleted_run(Path(rules.archive.output.run))


onerror:
    invocation.exit_if_refused()


rule report:
    default_target: True
    input:
        measured=each_comparison(rules.rounds.output.samples),
        run=rules.archive.output.run,
        passed=rules.outcome.output.passed,
