# config -> build, fixture -> program, reference, draws -> criteria, rounds -> gate -> tables
# -> archive -> outcome
#
# results/<stage>/<workload>/...   scratch; a case is named by a hash of its parameters
# reports/<run>/                   one folder per run; reports/latest is the newest
import sys
from pathlib import Path

from snakemake.utils import min_version

min_version("9.27")

# A checkout runs its own code, whatever copy is installed.
ROOT = Path(workflow.basedir)
sys.path[:0] = [str(ROOT / "kernels"), str(ROOT / "workflow")]

from fusebench.errors import BAD_INPUT, InputError
from fusebench.pipeline import job_servers, lifecycle
from fusebench.planning.config_file import snakemake_config
from fusebench.planning.plan import make_plan


configfile: ROOT / "config/config.yaml"


try:
    ON_CLUSTER = lifecycle.on_cluster(workflow)
    given = snakemake_config(workflow.overwrite_configfiles, workflow.config_settings.config_args)
    bases = lifecycle.bases(workflow.configfiles)
    PLAN = lifecycle.given_plan() or make_plan(given, bases, ON_CLUSTER)
except InputError as error:
    lifecycle.exit_with(BAD_INPUT, str(error))


include: "workflow/rules/common.smk"
include: "workflow/rules/build.smk"
include: "workflow/rules/fixture.smk"
include: "workflow/rules/program.smk"
include: "workflow/rules/reference.smk"
include: "workflow/rules/rounds.smk"
include: "workflow/rules/gate.smk"
include: "workflow/rules/tables.smk"
include: "workflow/rules/report.smk"


lifecycle.own_jobs()
if workflow.is_main_process and not workflow.output_settings.dryrun:
    lifecycle.spare_users_files(plainly_named_outputs())
    lifecycle.begin(each_comparison(rules.rounds.output.measurement), first_outputs())
lifecycle.forget_deleted_run(Path(rules.archive.output.run))


onstart:
    lifecycle.require_planned_executor(workflow, ON_CLUSTER)
    if not ON_CLUSTER:
        job_servers.serve_own_jobs(PLAN)


onsuccess:
    lifecycle.cancel_timers()


onerror:
    lifecycle.cancel_timers()
    lifecycle.exit_if_stopped()


rule report:
    default_target: True
    input:
        measured=each_comparison(rules.rounds.output.measurement),
        run=rules.archive.output.run,
        passed=rules.outcome.output.passed,
