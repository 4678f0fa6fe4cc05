"""What the gate's stages return."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fusebench.api.stored import Stored
from fusebench.api.workload import Needs, Tolerance
from fusebench.gate.altered import Altered
from fusebench.gate.extremes import EXTREMES
from fusebench.gate.rounding import Basis, Error
from fusebench.gate.stress import CONTIGUOUS, NEIGHBOUR, VARIATION
from fusebench.gate.undecided import Expected
from fusebench.measure.records import Fixture, GateInputs, Stress
from fusebench.planning.specs import Parameters

Limits = Mapping[str, tuple[float, float]]  # the lowest and highest right value of each statistic


@dataclass(frozen=True)
class Draws:
    """Further values for the inputs of one case, on which an arm is only timed."""

    folder: Path
    count: int


@dataclass(frozen=True, kw_only=True)
class Reference:
    """The right outputs of one case, and the further inputs of its checks with theirs."""

    folder: Path
    limits: Limits
    needs: Needs
    check_seed: int  # of the second inputs
    not_redrawn: Sequence[str]  # inputs that should have second values, and have none
    altered: Mapping[str, Altered]  # masks and indices with other values, by their folder
    redraw_waived: bool  # the workload says that no input can change the right outputs
    checks_show: bool  # a check of the workload's rejects the first answer for the second inputs
    in_float32: Mapping[str, Error] = field(default_factory=dict)  # its own, by field
    may_use_tf32: bool = False  # in that run, which then rounded as TF32 does
    from_inputs: Mapping[str, Error] = field(default_factory=dict)  # if those are nudged
    stresses: Mapping[str, Parameters] = field(default_factory=dict)  # what each changes

    def draws(self) -> tuple[Stored, Stored]:
        """The right outputs for the first and for the second inputs."""
        first, second = Stored(self.folder / "first"), Stored(self.folder / "second")
        return first, second or first

    def expected(self) -> tuple[Expected, Expected]:
        """As `draws`, but held in memory, and with the values that rounding may give instead."""
        first, second = Expected(self.folder / "first"), Expected(self.folder / "second")
        return first, second if second.fields else first

    def inputs(self, fixture: Fixture) -> tuple[Stored, Stored]:
        return fixture.inputs(), Stored(self.folder / "inputs/second", fixture.inputs())

    def gate_inputs(self, parameters: Parameters, draws: Draws) -> GateInputs:
        stresses = {
            name: Stress(
                folder=self.folder / "inputs" / name,
                parameters={
                    **parameters,
                    **(changed if name.startswith((NEIGHBOUR, VARIATION)) else {}),
                },
                shapes={k: x.shape for k, x in Stored(self.folder / name).layouts.items()},
                is_whole=name in (NEIGHBOUR, CONTIGUOUS),
                only_explains=name == CONTIGUOUS,
                is_extreme=name in EXTREMES,
            )
            for name, changed in self.stresses.items()
        }
        stresses |= {
            name: Stress(self.folder / "inputs" / name, parameters, {}, overwrites=True)
            for name in self.altered
        }
        unseen = [draws.folder / str(number) for number in range(draws.count)]
        return GateInputs(self.folder / "inputs/second", unseen, stresses, self.folder / "first")


@dataclass(frozen=True)
class Criterion:
    """What the gate demands of one field or statistic."""

    rtol: float
    atol: float
    dtype: str
    near_zero: bool  # as the workload declares
    magnitude: float  # the largest finite absolute value of the reference
    perturbation: float
    sensitivity: float  # the share of its non-zero values in which the perturbation would show
    given: Tolerance | None = None  # of a floating field; what is None there has been derived
    basis: Basis | None = None
    own_check: bool = False  # a function of the workload's judges it instead


@dataclass(frozen=True, kw_only=True)
class CaseCriteria:
    fields: Mapping[str, Criterion]
    statistics: Mapping[str, Criterion]
    limits: Limits
    inputs: Sequence[str]
    outputs: Sequence[str]
    needs: Needs
    check_seed: int
    not_redrawn: Sequence[str]
    redraw_waived: bool
    redraw_shows: bool  # the second inputs change the reference, so a cached result would fail
    checks_show: bool  # to a check of the workload's, whatever the tolerances
    mostly_nan: Sequence[str]  # fields, unless the workload says that this is meant
    stresses: Mapping[str, Parameters] | None  # None if the kind of gate has none


Criteria = Mapping[str, CaseCriteria]  # of one workload, by case


@dataclass(frozen=True, kw_only=True)
class Check:
    """How one field of one sample fared, or what else the gate found in that sample."""

    measurement_id: str
    field: str
    rtol: float | None
    atol: float | None
    worst: float  # the largest error, as a share of its tolerance
    check: str  # the name of the check that failed, if one did
    problem: str
    finding: str = ""  # what a reader should know, though the arm is right on its case


@dataclass(frozen=True)
class Gated:
    """One case on one device, with the tolerances that its stock arms have settled."""

    workload: str
    case: str
    criteria: CaseCriteria
    checks: Sequence[Check]
    fails_on_extremes: bool = False  # a fused arm does, and stock code was not seen to
