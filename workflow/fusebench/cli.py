"""The `fusebench` command. What only one subcommand needs is imported there."""

import argparse
import os
import shlex
import shutil
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from fusebench.errors import BAD_INPUT, InputError
from fusebench.paths import HARNESS, pipeline_folder
from spikefuse import __version__

LOCAL_CONFIG = Path("fusebench.yaml")


def main(arguments: Sequence[str] | None = None) -> int:
    chosen = _parsed(arguments)
    try:
        if (junit := chosen.get("junit")) and junit.exists() and not chosen.get("check"):
            from fusebench.report.junit import mark_unfinished

            mark_unfinished(junit)
        status: int = chosen.pop("command")(**chosen)
    except InputError as error:
        print(f"fusebench: {error}", file=sys.stderr)
        return BAD_INPUT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # or the last flush would fail again
        return 141
    except KeyboardInterrupt:
        is_workflow = "parts" in chosen or ("problem" in chosen and chosen["problem"].is_dir())
        resumes = "; the same command resumes" if is_workflow else ""
        print(f"fusebench: interrupted{resumes}", file=sys.stderr)
        return 130
    return status


def _parsed(arguments: Sequence[str] | None) -> dict[str, Any]:
    """Solutions may follow an option, which argparse cannot do for a subcommand."""
    found, rest = (parser := _parser()).parse_known_args(arguments)
    if "solutions" in found and not any(x.startswith("-") for x in rest):
        found.solutions = [*found.solutions, *map(Path, rest)]
    elif rest:
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return vars(found)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "fusebench", description="Is a fused kernel faster, and still right?"
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    added = {}
    for command in (init, run, bench, check, compare, verify, render, results):
        text = command.__doc__
        added[command] = commands.add_parser(command.__name__, help=text, description=text)
        added[command].set_defaults(command=command)

    added[init].add_argument("folder", nargs="?", type=Path, default=Path(), help="default: here")
    option = added[run].add_argument
    option("config", nargs="?", type=Path, help=f"overrides the defaults (default: {LOCAL_CONFIG})")
    option("--out", type=Path, default=Path(), help="for results/ and reports/ (default: here)")
    option("--preset", choices=["classic"], help="a shipped protocol, which overrides the config")
    option(
        "--slice",
        dest="parts",
        action="append",
        default=[],
        metavar="PARAMETER=PART",
        help="run a part of a sweep: neurons=largest, neurons=smallest or neurons=1e4..1e5",
    )
    _add_workflow_options(option)
    option("--check", action="store_true", help="check the config, and run nothing")
    for command in (bench, check):
        _add_file_options(added[command])
    for command in (run, bench):
        text = "fail unless the whole interval reaches it"
        added[command].add_argument("--require-speedup", metavar="RATIO", help=text)
    added[bench].add_argument("--rounds", metavar="COUNT", help="as in the config")
    text = "as in the config, for each problem"
    added[bench].add_argument("--time-limit-seconds", metavar="NUMBER", help=text)
    text = "a new folder for the profiler's traces"
    added[bench].add_argument("--traces", type=Path, metavar="FOLDER", help=text)
    for command in (run, bench, check):
        text = "also write the verdicts as JUnit XML"
        added[command].add_argument("--junit", type=Path, metavar="FILE", help=text)
    for command, names in ((compare, ["a", "b"]), (verify, ["run"]), (render, ["run"])):
        for name in names:
            added[command].add_argument(
                name, type=Path, metavar=name.upper(), help="a run's folder"
            )
    added[render].add_argument("--out", type=Path, help="another folder to draw the pages in")
    added[results].add_argument("folder", type=Path, metavar="FOLDER", help="it holds the runs")
    added[results].add_argument("--out", type=Path, help="the page's file (default: print it)")
    return parser


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    text = "a KernelBench problem, a folder of them, or a workload file"
    option("problem", type=Path, metavar="PROBLEM", help=text)
    text = "files that have a ModelNew or, after a folder, folders of them"
    option("solutions", type=Path, metavar="SOLUTION", nargs="*", help=text)
    option("--json", dest="as_json", action="store_true", help="print a list of the candidates")
    text = "a new folder for the archive and report (default for folders: fusebench-out)"
    option("--out", type=Path, metavar="FOLDER", help=text)
    text = "add torch.compile's baseline (default: only in bench on folders)"
    option("--compile", dest="compiled", action=argparse.BooleanOptionalAction, help=text)
    option("--device", choices=["auto", "cpu", "cuda"], default="auto", help="default: auto")
    option("--strict", action="store_true", help="a finding fails the candidate")
    for key in ("rtol", "atol", "timeout-seconds", "check-seed"):
        option(f"--{key}", metavar="NUMBER", help="as in the config")
    option = parser.add_argument_group("only for folders").add_argument
    option("--gpus", type=_numbers, metavar="0,1", help="each runs one problem at a time")
    _add_workflow_options(option)


def _add_workflow_options(option: Callable[..., object]) -> None:
    option("--profile", help="`slurm`, or the folder of a Snakemake profile for a cluster")
    option("--remeasure", action="store_true", help="measure even if nothing changed")


def _numbers(text: str) -> list[str]:
    """They are checked with the other options."""
    return text.split(",")


def init(folder: Path) -> int:
    """Write an example workload and its config."""
    files = sorted(path for path in (HARNESS / "api/example").iterdir() if path.is_file())
    for file in files:
        if os.path.lexists(folder / file.name):
            raise InputError(f"{folder / file.name} exists, so nothing was written")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for file in files:
            shutil.copyfile(file, folder / file.name)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    step = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
    print(f"Wrote {', '.join(file.name for file in files)}. Next: {step}fusebench run")
    return 0


def run(
    config: Path | None,
    out: Path,
    preset: str | None,
    require_speedup: str | None,
    parts: list[str],
    profile: str | None,
    remeasure: bool,
    check: bool,
    junit: Path | None,
) -> int:
    """Measure, check and write a report."""
    from fusebench.pipeline.job_servers import JobServers
    from fusebench.pipeline.snakemake_process import Snakemake

    with tempfile.TemporaryFile("w+", errors="replace") as log, ExitStack() as stack:
        # First, so that they import while the workloads are read.
        snakemake = None if check else stack.enter_context(closing(Snakemake(log)))
        servers = None if check or profile else stack.enter_context(closing(JobServers()))
        from fusebench.pipeline.command import run_workflow
        from fusebench.planning.config_file import merged_config
        from fusebench.planning.plan import make_plan

        config = config or (LOCAL_CONFIG if LOCAL_CONFIG.exists() else None)
        forced: dict[str, object] = {"slice": _slice(parts)} if parts else {}
        if require_speedup is not None:
            forced["require_speedup"] = require_speedup
        merged = merged_config(config, preset, forced)
        bases = [Path.cwd(), *([config.absolute().parent] if config else [])]
        folder = _profile_folder(profile) if profile else None
        plan = make_plan(merged, bases, on_cluster=bool(profile))
        if snakemake:
            given = merged, plan, bases, out, remeasure, folder, junit
            return run_workflow(snakemake, servers, *given)
    for skipped in plan.skipped:
        print(f"Skipped {skipped}", file=sys.stderr)
    for name, workload in plan.workloads.items():
        count = len(workload.cases)
        for device in plan.devices:
            print(f"{name} on {device}: {count} case{'s' * (count != 1)}")
    return 0


def bench(
    problem: Path,
    solutions: list[Path],
    compiled: bool | None,
    as_json: bool,
    out: Path | None,
    junit: Path | None,
    profile: str | None,
    remeasure: bool,
    traces: Path | None = None,
    timed: bool = True,
    **options: object,
) -> int:
    """Check and time KernelBench solutions, folders of them, or a workload file."""
    given = {key: x for key, x in options.items() if x is not None}
    paths = [problem, *solutions]
    for path in paths:
        if not path.exists():
            raise InputError(f"{path} does not exist")
        if path.is_dir() != problem.is_dir():
            raise InputError(f"name only files or only folders, not both {problem} and {path}")
    if problem.is_dir():
        from fusebench.pipeline.suite_command import run_suite

        if traces:
            raise InputError("--traces is for a single problem")
        compiled = timed if compiled is None else compiled
        cluster = _profile_folder(profile) if profile else None
        return run_suite(paths, given, timed, compiled, as_json, out, junit, cluster, remeasure)
    if profile or remeasure or "gpus" in given:
        raise InputError("--gpus, --profile and --remeasure are for a folder of problems")
    from fusebench.direct.command import run_files

    return run_files(paths, given, timed, bool(compiled), as_json, out, junit, traces)


def check(**arguments: Any) -> int:
    """As bench, with the gate alone."""
    return bench(**arguments, timed=False)


def compare(a: Path, b: Path) -> int:
    """Set two runs side by side, and name what differs in their provenance."""
    from fusebench.archive.integrity import read_whole_run
    from fusebench.report.compare import side_by_side

    print(side_by_side(read_whole_run(a), read_whole_run(b)))
    return 0


def verify(run: Path) -> int:
    """Check a run's files against their hashes."""
    from fusebench.archive.integrity import SUMS, faults, unlisted

    found = faults(run)
    for name, fault in found.items():
        print(f"{run / name} {fault}")
    if not found:
        scope = "every file" if (run / SUMS).exists() else "the tables and config of this format"
        print(f"{run} is whole: the hashes cover {scope}")
    if added := sorted(unlisted(run)):
        print(f"These are no part of the archive, and were not checked: {', '.join(added)}")
    return 1 if found else 0


def render(run: Path, out: Path | None) -> int:
    """Draw a run's index.html and summary.md again, from its other files."""
    from fusebench.archive.integrity import PAGES, SUMS, require_whole_data, seal
    from fusebench.report.render import render as draw

    require_whole_data(run)
    in_place = out is None or out.resolve() == run.resolve()
    folder = out or run
    if not in_place and (taken := [name for name in PAGES if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]} exists, so nothing was drawn")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        draw(run, folder)
        if in_place and (run / SUMS).exists():
            seal(run)
    except OSError as error:
        raise InputError(f"{folder}: {error.strerror}") from None
    print(f"Report: {(folder / 'index.html').absolute()}")
    return 0


def results(folder: Path, out: Path | None) -> int:
    """Write one Markdown page from a folder that holds one run of each workload."""
    from fusebench.archive.integrity import write_whole
    from fusebench.report.results import TITLE, results_page

    page = results_page(folder, out.parent if out else Path())
    if out is None:
        print(page, end="")
        return 0
    try:
        if out.exists() and (old := out.read_bytes()) and not old.startswith(TITLE.encode()):
            raise InputError(f"{out} exists and is no page of results, so nothing was written")
        write_whole(out, page)
    except OSError as error:
        raise InputError(f"--out {out}: {error.strerror}") from None
    return 0


def _slice(parts: Sequence[str]) -> dict[str, str]:
    found = {}
    for text in parts:
        key, equals, part = text.partition("=")
        if not equals:
            raise InputError(f"--slice {text}: name the parameter, as in --slice neurons=largest")
        if key in found:
            raise InputError(f"--slice names `{key}` twice; a range is written 1e4..1e5")
        found[key] = part
    return found


def _profile_folder(name: str) -> Path:
    for folder in (Path(name).absolute(), pipeline_folder() / "workflow/profiles" / name):
        if (folder / "config.yaml").is_file():
            return folder
    raise InputError(f"--profile {name}: expected `slurm`, or a folder with a config.yaml")
