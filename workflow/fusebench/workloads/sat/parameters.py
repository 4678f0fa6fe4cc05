"""What a SAT case may set, and the limits on it."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from fusebench import InputError
from fusebench.settings import Count, PositiveCount, Settings
from fusebench.workloads.common.simulators import as_bad_config, require_reference_memory

SEARCH_SECONDS = 60  # for one formula
_CLAUSES_PER_VARIABLE = {3: 4.26, 4: 9.93, 5: 21.12, 6: 43.37, 7: 87.79}  # where it is hardest
_DEFAULT_VARIABLES, _MOST_FLIPS = 250, 10**9
_LISTED_BYTES = 80  # of a literal in Python's lists, with its share of the clause


class Parameters(Settings):
    formula: str | None = None
    variables: Annotated[PositiveCount, Field(ge=10, le=10**6)] | None = None
    clause_length: Annotated[PositiveCount, Field(ge=3, le=7)] | None = None
    goal: Literal["flips", "model"] = "flips"
    formulas: Annotated[PositiveCount, Field(le=10**4)] = 16
    walkers: Annotated[PositiveCount, Field(le=2**20)] = 4096
    flips: Annotated[PositiveCount, Field(le=10**6)] = 1000
    rule: Literal["probsat", "walksat"] = "probsat"
    seed: Annotated[Count, Field(le=2**32)] = 0

    @property
    def drawn_variables(self) -> int:
        return self.variables or _DEFAULT_VARIABLES

    @property
    def drawn_length(self) -> int:
        return self.clause_length or 3

    @property
    def drawn_clauses(self) -> int:
        return round(_CLAUSES_PER_VARIABLE[self.drawn_length] * self.drawn_variables)

    @property
    def searches(self) -> int:
        return self.formulas if self.goal == "model" else 1


def check(parameters: Parameters, files: Mapping[str, Path]) -> None:
    variables, clauses = parameters.drawn_variables, parameters.drawn_clauses
    literals = clauses * parameters.drawn_length
    if "formula" in files:
        for name in ("variables", "clause_length"):
            if getattr(parameters, name):
                raise InputError(f"`formula` has its own `{name}`; give only one of them")
        from spikefuse.io.dimacs import read_cnf

        with as_bad_config():
            variables, numbers = read_cnf(files["formula"])
        if not numbers.any():
            raise InputError(f"{files['formula']}: it has no literals, so there is nothing to time")
        clauses = int((numbers == 0).sum())
        literals = len(numbers) - clauses
    require_reference_memory(parameters.searches * literals * _LISTED_BYTES)
    if parameters.goal == "flips":
        if parameters.walkers * parameters.flips > _MOST_FLIPS:
            raise InputError(f"`walkers` x `flips` is at most {_MOST_FLIPS:,}, for the reference")
        require_reference_memory(parameters.walkers * (12 * clauses + 10 * variables))
