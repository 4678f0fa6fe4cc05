"""The cases and arms of one workload, from which each of its stages gets a spec."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fusebench.api.workload import GateKind
from fusebench.planning import specs
from fusebench.planning.cases import Case
from fusebench.planning.config import Options
from fusebench.planning.specs import Device
from fusebench.planning.variants import Variant

_VERDICT_SECONDS, _CI_SECONDS = 20, 300  # the time limits, without and with a required speedup


@dataclass(frozen=True)
class WorkloadPlan:
    source: specs.WorkloadSource
    description: str
    gate: specs.GateSettings
    options: Options
    cases: Mapping[str, Case]
    arms: Mapping[str, Variant]
    skipped: Sequence[str]
    parameters: Sequence[str]
    size: str | None  # the parameter that says how large a case is
    sliced: Sequence[str]  # the parameters that a `slice` names
    imports_torch: bool = False  # its file does, and would not notice if that had been done before
    # Among callables, whose `prepare` only loads them: the baseline that the reference is made of.
    defining_arm: str | None = None
    weight_gradients: Sequence[str] = ()  # among their fields
    texts: Sequence[specs.Parameters] = ()  # among their arguments, which a message may quote

    @property
    def has_screen(self) -> bool:
        return any(arm.screen for arm in self.arms.values())

    def fixture_spec(self, key: str) -> specs.FixtureSpec:
        case = self.cases[key]
        return specs.FixtureSpec(
            self.source, case.parameters, case.files, case.referred_files, case.tolerances.dtypes
        )

    def reference_spec(self, key: str) -> specs.ReferenceSpec:
        case = self.cases[key]
        statistical = bool({"statistical", "forced"} & {*self._gate_kinds(key).values()})
        return specs.ReferenceSpec(
            workload=self.source,
            parameters=case.parameters,
            files=case.files,
            dtypes=case.tolerances.dtypes,
            statistical=statistical,
            check_seed=self.options.check_seed,
        )

    def criteria_spec(self) -> specs.CriteriaSpec:
        cases = {key: case.tolerances for key, case in self.cases.items()}
        return specs.CriteriaSpec(self.source, self.gate, cases)

    def gate_spec(self, key: str) -> specs.GateSpec:
        kinds = self._gate_kinds(key)
        roles = {name: self.arms[name].role for name in kinds}
        baselines, peers = ([x for x in roles if roles[x] == y] for y in ("baseline", "peer"))
        return specs.GateSpec(
            workload=self.source,
            case=key,
            parameters=self.cases[key].parameters,
            kinds=kinds,
            events=self.cases[key].tolerances.events,
            stock=baselines or peers,
            roles=roles,
            uses={name: self.arms[name].use for name in kinds},
            strict=self.options.strict,
            defining_arm=self.defining_arm,
            weight_gradients=self.weight_gradients,
        )

    def build_spec(self, device: Device) -> specs.BuildSpec:
        # A kernel is built for an architecture, not for one card or driver.
        worker = self._worker(replace(device, uuid=None, driver=None))
        targets = [x for x in self._originals() if self.arms[x.arm].has_sources]
        return specs.BuildSpec(worker, sorted(targets, key=lambda x: (x.case, x.arm)))

    def program_specs(self, device: Device) -> list[specs.ProgramSpec]:
        targets = (
            replace(x, options=self.arms[x.arm].build_options or {})
            for x in self._originals()
            if x.arm in self._builders(self.cases[x.case]).values()
        )
        return [specs.ProgramSpec(self._worker(device), target) for target in targets]

    def rounds_spec(self, device: Device) -> specs.RoundsSpec:
        rounds = None if self.options.rounds == "auto" else self.options.rounds
        requires = any(case.options.require_speedup for case in self.cases.values())
        limit = self.options.time_limit_seconds or (_CI_SECONDS if requires else _VERDICT_SECONDS)
        return specs.RoundsSpec(
            worker=self._worker(device),
            rounds=rounds,
            time_limit_seconds=None if rounds else limit,
            keeps_caches=not self.options.compile_time,
            process_per_sample=self.options.process_per_sample,
            allow_busy_gpu=self.options.allow_busy_gpu,
            explain=self.options.explain,
            arms={name: self._timed_arm(arm) for name, arm in self.arms.items()},
            cases={key: self._timed(case, device) for key, case in self.cases.items()},
        )

    def _timed_arm(self, arm: Variant) -> specs.TimedArm:
        fused = self.arms[arm.copy_of or arm.name].role == "fused"
        return specs.TimedArm(
            use=arm.use,
            options=arm.options,
            origin=arm.origin,
            gate_kind=arm.gate_kind,
            probes=arm.probes,
            role=arm.role,
            fused=fused,
            data=arm.data,
            own_clock=not fused or arm.profile or self.options.trust_clock,
            has_set_up=arm.has_prepare and not self.defining_arm,
            copy_of=arm.copy_of,
        )

    def _timed(self, case: Case, device: Device) -> specs.TimedCase:
        screens: dict[str, list[str]] = {}
        for arm in case.arm_warmups:
            if screen := self.arms[arm].screen:
                screens.setdefault(screen, []).append(arm)
        own = case.options
        decision = specs.Decision(case.clock(device), own.margin, own.require_speedup)
        return specs.TimedCase(
            parameters=case.parameters,
            arm_warmups=case.arm_warmups,
            calls=case.options.calls,
            min_sample_seconds=case.options.min_sample_seconds,
            energy_seconds=case.options.energy_seconds,
            l2=case.options.l2,
            profiles=[arm for arm in case.arm_warmups if self.arms[arm].profile],
            builders=self._builders(case),
            screens=screens,
            screen_clock=case.clock(device) if screens else None,
            decision=decision if self.options.rounds == "auto" else None,
        )

    def _builders(self, case: Case) -> dict[str, str]:
        """For each arm with a `build`, the first of those whose build would be the same."""
        arms = [self.arms[name] for name in case.arm_warmups]
        first: dict[str, str] = {}
        return {
            x.name: first.setdefault(repr((x.use, x.origin, x.build_options)), x.name)
            for x in arms
            if x.build_options is not None and not x.copy_of
        }

    def _worker(self, device: Device) -> specs.WorkerSpec:
        own = self.options
        revisions = [x.origin for x in self.arms.values() if x.origin.commit]
        return specs.WorkerSpec(
            self.source, device, own.threads, own.timeout_seconds, own.memory_limit_gib, revisions
        )

    def _originals(self) -> list[specs.ArmOnCase]:
        """Each arm on each of its cases, but no control, which shares what its original built."""
        return [
            specs.ArmOnCase(key, case.parameters, name, arm.use, arm.options, arm.origin)
            for key, case in self.cases.items()
            for name, arm in self.arms.items()
            if name in case.arm_warmups and not arm.copy_of
        ]

    def _gate_kinds(self, key: str) -> dict[str, GateKind]:
        return {arm: self.arms[arm].gate_kind for arm in self.cases[key].arm_warmups}
