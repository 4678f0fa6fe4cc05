"""Run the whole schedule of one workload on one device, one fresh process at a time."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Literal

from fusebench.api.loading import workload_file
from fusebench.api.workload import Needs
from fusebench.measure.forks import ForkServer, ForkServers
from fusebench.measure.launcher import Launcher, Workspace, is_forkable
from fusebench.measure.locks import device_if_free, device_lock
from fusebench.measure.machine import describe_machine
from fusebench.measure.progress import Progress
from fusebench.measure.records import Measurement, Sample
from fusebench.measure.sampler import Prepared, Sampler
from fusebench.measure.schedule import FIRST_LOOK, schedule
from fusebench.measure.screens import arms_of_rounds, screened, winners
from fusebench.measure.series import Series
from fusebench.measure.sources import named_sources
from fusebench.measure.worker.messages import CeilingsTask, Failure
from fusebench.planning.digests import harness_digests
from fusebench.planning.specs import RoundsSpec

_AHEAD = Workspace(revisions=Path())  # for a launcher that only starts servers and spares


def run_rounds(
    spec: RoundsSpec,
    prepared: Prepared,
    folder: Path,
    workspace: Workspace,
    forks: ForkServers | None = None,
) -> Measurement:
    """The screens, then the rounds, then the profiled arms. Their outputs go to `folder`.

    The `forks` end with the rounds, and may come from `start_servers`.
    """
    forks = forks or ForkServers()
    launcher, workload = _launcher(spec, workspace, forks), spec.worker.workload
    title, cases = f"{workload.name} on {launcher.device.name}", spec.cases.items()
    is_talkative = workspace.forks is None
    with device_lock(launcher.device.uuid or "cpu") as lock, closing(forks):
        launcher.held_locks = [lock]
        _servers_of(spec, launcher)  # they import while the machine is described
        sampler = Sampler(spec, prepared, folder, launcher)

        def once(
            part: Literal["screen", "profile"], arms: Mapping[str, Sequence[str]]
        ) -> list[Sample]:
            turns = schedule(arms, [0], spec.process_per_sample)
            return sampler.run(
                part, Progress(f"{title}, {part}", is_talkative).of_first_round(turns)
            )

        sampler.require_free_gpu(by_load=True)
        harness = harness_digests("measure")
        packages = [arm.use for arm in spec.arms.values() if not arm.origin.python]
        machine = describe_machine(launcher.device, workload, packages)
        ceilings = _ceilings(launcher, prepared.needs)
        screens = once("screen", {key: screened(case) for key, case in cases})
        passed = prepared.passing(screens) if screens else ()
        sound = [sample for sample in screens if sample.measurement_id in passed]
        won = {key: winners(case, [x for x in sound if x.case == key]) for key, case in cases}
        samples = Series(spec, prepared, sampler, Progress(title, is_talkative)).run(
            {key: arms_of_rounds(case, spec.arms, won[key]) for key, case in cases}
        )
        profiles = once("profile", {key: case.profiles for key, case in cases})
        sampler.close()
    roots = workload_file(workload.name, workload.file).parent, workload.folder
    return Measurement(
        folder=folder,
        workload=workload.name,
        machine=machine,
        ceilings=ceilings,
        kernels=prepared.build.kernels,
        fixtures={key: fixture.facts for key, fixture in prepared.fixtures.items()},
        sources=named_sources(harness, sampler.sources.digests, workspace.revisions, *roots),
        screens=screens,
        winners=won,
        samples=samples,
        profiles=profiles,
    )


def start_first_workers(spec: RoundsSpec, workspace: Workspace) -> None:
    """With the workspace's own fork servers, they can start while the reference is computed."""
    _start_spares(spec, _launcher(spec, workspace))


def start_servers(spec: RoundsSpec, forks: ForkServers) -> None:
    """Returns once they have done their imports, after which they disturb no timing."""
    for server in _servers_of(spec, _launcher(spec, _AHEAD, forks)):
        server.wait_for_imports()


@contextmanager
def spares_ahead(spec: RoundsSpec, forks: ForkServers) -> Iterator[None]:
    """Unless another run has the GPU, this one takes it, and starts the first rounds' spares."""
    launcher = _launcher(spec, _AHEAD, forks)
    with ExitStack() as stack:
        if (uuid := launcher.device.uuid) and stack.enter_context(device_if_free(uuid)):
            stack.callback(forks.spares)  # which waits until they are gone
            stack.callback(forks.end_spares)
            _start_spares(spec, launcher)
        yield


def _launcher(spec: RoundsSpec, workspace: Workspace, forks: ForkServers | None = None) -> Launcher:
    """All arms start in the same way, or that alone might tell them apart."""
    launcher, origins = Launcher(spec.worker, workspace), (x.origin for x in spec.arms.values())
    is_forked = not spec.process_per_sample and all(map(is_forkable, origins))
    launcher.forks = (workspace.forks or forks) if is_forked else None
    return launcher


def _start_spares(spec: RoundsSpec, launcher: Launcher) -> None:
    in_a_round = [arm.data == "torch" for arm in spec.arms.values()]
    launcher.start_spares(in_a_round * (spec.rounds or FIRST_LOOK))


def _servers_of(spec: RoundsSpec, launcher: Launcher) -> list[ForkServer]:
    servers = map(launcher.server, {arm.data == "torch" for arm in spec.arms.values()})
    return [server for server in servers if server]


def _ceilings(launcher: Launcher, needs: Sequence[Needs]) -> dict[str, float]:
    """Measured only if a case has needs to hold against them."""
    if all(case == Needs() for case in needs):
        return {}
    dtypes = sorted({x.operations_dtype for x in needs if x.operations and x.operations_dtype})
    ((ceilings, _),) = launcher.run([CeilingsTask(dtypes)], dict[str, float])
    return {} if isinstance(ceilings, Failure) else ceilings
