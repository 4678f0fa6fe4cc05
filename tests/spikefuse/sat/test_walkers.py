import itertools
import random

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.emulator import GPU, GPUS
from tests.support.emulator.tensors import emulated

from spikefuse import runtime, sat
from spikefuse.errors import InputError
from spikefuse.sat import Formula, ProbSat, Walkers, WalkSat, layout, walkers

FIELDS = ("assignments", "best_assignments", "false_clauses", "fewest_false", "flips", "models")


@pytest.fixture(params=["cpu", *GPUS])
def where(request, monkeypatch):
    if request.param != "emulated":
        yield request.param
        return
    monkeypatch.setattr(runtime, "find_gpu", lambda index: GPU)
    monkeypatch.setattr(walkers, "_FIRST_GPU", torch.device("cpu"))
    with emulated(GPU.shared_bytes_per_block):
        yield "cuda"


def random_formula(variables, clauses, lengths=(3,), seed=0):
    """Literals may repeat in a clause, or meet their negation."""
    draw = random.Random(seed)
    literals = [n for n in range(-variables, variables + 1) if n]
    return Formula(
        [draw.choices(literals, k=draw.choice(lengths)) for _ in range(clauses)], variables
    )


def with_long_clauses():
    """Units keep the long clauses false, and variable 1 is in more than a warp of clauses."""
    units = [[-n] for n in range(1, 71)] * 2
    return Formula([*units, range(1, 71), range(2, 36), *([1, n] for n in range(30, 71))])


CASES = {
    "3-sat": (random_formula(70, 330), {}),
    "walksat": (random_formula(33, 160), {"rule": WalkSat(0.4)}),
    "mixed": (random_formula(40, 150, (1, 2, 3, 5, 9)), {"restart_flips": 25}),
    "easy": (random_formula(20, 50), {}),
    "going": (random_formula(20, 50), {"keep_going": True}),
    "long": (with_long_clauses(), {}),
    "long-walksat": (with_long_clauses(), {"rule": WalkSat()}),
    "nothing": (Formula([]), {"keep_going": True}),
    "empty-clause": (Formula([[1, -2], [], [2]]), {}),
}


def assert_same_walk(formula, where, count, lengths, **options):
    found = Walkers(formula, count, seed=2**64 - 1, device=where, **options)
    expected = Walkers(formula, count, seed=2**64 - 1, fused=False, **options)
    for flips in lengths:
        found.advance(flips)
        expected.advance(flips)
        for name in FIELDS:
            assert torch.equal(getattr(found, name).cpu(), getattr(expected, name)), (name, flips)
        assert torch.equal(sat.false_clauses(formula, found.assignments), found.false_clauses)
        assert torch.equal(sat.false_clauses(formula, found.best_assignments), found.fewest_false)


@pytest.mark.parametrize("case", CASES)
def test_every_flip_is_that_of_the_reference(where, case):
    formula, options = CASES[case]
    assert_same_walk(formula, where, 5, [0, 1, 3, 120, 2, 40], **options)


def test_counts_beyond_16_bits(where):
    formula = Formula(
        [[n + 65_500, -(n % 7) - 1, n % 50 + 1] for n in range(1, 90)] + [[-65_537], [65_537]]
    )
    assert layout.is_wide(formula.variables, len(formula))
    assert_same_walk(formula, where, 2, [30])


@pytest.mark.gpu
@pytest.mark.parametrize(("variables", "count"), [(250, 5001), (20_000, 9)])
def test_a_full_gpu_walks_as_the_cpu_does(variables, count):
    formula = random_formula(variables, int(4.2 * variables))
    both = [Walkers(formula, count, keep_going=True, device=x) for x in ("cuda", "cpu")]
    for search in both:
        search.advance(3000)
    for name in FIELDS:
        assert torch.equal(*(getattr(search, name).cpu() for search in both)), name


@pytest.mark.parametrize(
    ("rule", "breaks", "share"),
    [
        (ProbSat(), 0, 0.9**-2.06 / (0.9**-2.06 + 2.9**-2.06)),
        (WalkSat(0.5), 0, 1),
        (WalkSat(0.5), 1, 0.75),
    ],
)
def test_choices_have_the_rules_odds(rule, breaks, share):
    formula = Formula([[1, 2], *[[-1]] * breaks, [-2], [-2]])
    search = Walkers(formula, 40_000, rule=rule, device="cpu")
    both_false = ~search.assignments.any(1)
    search.advance(1)
    assert search.assignments[both_false, 0].double().mean() == pytest.approx(share, abs=0.015)


def test_the_model_is_the_first_in_flips_on_every_device(where):
    formula = random_formula(40, 130, seed=1)
    everyone = Walkers(formula, 6, fused=False)
    everyone.advance(3000)
    first = int(everyone.flips.argmin())
    solution = sat.solve(formula, 6, flips=3000, device=where)
    assert solution.satisfied and everyone.best().walker == first
    assert torch.equal(solution.assignment, everyone.assignments[first])


def test_the_work_before_the_first_look_at_the_clock_does_not_grow_with_the_walkers():
    formula = Formula(itertools.product([1, -1], [2, -2]))
    few, many = (sat.solve(formula, n, seconds=1e-9, device="cpu", threads=1) for n in (1, 1024))
    assert few.flips == many.flips == 4096


def test_a_search_that_fails_says_only_how_near_it_came(where):
    formula = Formula(itertools.product([1, -1], [2, -2]))
    solution = sat.solve(formula, 3, flips=50, device=where)
    assert (solution.satisfied, solution.false_clauses, solution.flips) == (False, 1, 150)


@pytest.mark.parametrize("fused", [True, False])
def test_walkers_that_keep_going_cannot_stop_at_a_model(fused):
    search = Walkers(Formula([[1]]), keep_going=True, device="cpu", fused=fused)
    with pytest.raises(InputError, match="does not go with `keep_going`"):
        search.advance(1, stop_at_model=True)


def test_a_model_that_the_host_rejects_is_an_error(monkeypatch):
    monkeypatch.setattr(Walkers, "best", lambda self: sat.Best(0, 0, torch.tensor([False])))
    with pytest.raises(runtime.KernelError, match="the host 1"):
        sat.solve(Formula([[1]]), device="cpu")


@given(st.lists(st.lists(st.integers(-5, 5).filter(bool), max_size=4), max_size=14))
def test_small_formulas_are_solved_exactly_when_they_can_be(clauses):
    formula, rows = Formula(clauses, 5), list(itertools.product([False, True], repeat=5))
    flags = [
        [any(row[abs(x) - 1] == (x > 0) for x in clause) for clause in clauses] for row in rows
    ]
    assert sat.true_clauses(formula, torch.tensor(rows)).tolist() == flags
    assert sat.solve(formula, 8, flips=500, device="cpu").satisfied == any(map(all, flags))
