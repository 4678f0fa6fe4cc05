import itertools

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from tests.support.emulator import GPUS
from tests.support.formulas import CASES, random_formula

from spikefuse import runtime, sat
from spikefuse.errors import InputError
from spikefuse.sat import Formula, Walkers, host, race, solving, teams

on_a_gpu = pytest.mark.parametrize("where", GPUS, indirect=True)
NO_MODEL = Formula(itertools.product([1, -1], [2, -2]))
EASY = random_formula(40, 130, seed=1)


def same(one, other):
    return one.false_clauses == other.false_clauses and torch.equal(
        one.assignment, other.assignment
    )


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


@pytest.mark.parametrize("case", CASES)
def test_the_cpus_search_is_that_of_the_reference(case):
    formula, options = CASES[case]
    options = options | {"keep_going": False, "flips": 150, "seed": 2**64 - 1}
    assert same(*(sat.solve(formula, 3, **options, device="cpu", fused=x) for x in (True, False)))


def test_counts_beyond_16_bits():
    formula = Formula([[n + 65_500, -(n % 7) - 1] for n in range(1, 90)] + [[-65_537], [65_537]])
    assert same(*(sat.solve(formula, 2, flips=30, device="cpu", fused=x) for x in (True, False)))


def test_one_walker_tries_a_small_formula_before_the_others_join(monkeypatch):
    alone, many = (sat.solve(EASY, n, threads=4, device="cpu") for n in (1, None))
    assert same(alone, many) and alone.flips == many.flips
    monkeypatch.setattr(host, "ALONE_FLIPS", 2)
    assert same(*(sat.solve(EASY, n, threads=4, device="cpu") for n in (4, None)))
    assert sat.solve(NO_MODEL, flips=1, threads=4, device="cpu").flips == 4


@pytest.mark.parametrize(
    ("formula", "options"),
    [
        (EASY, {}),
        (EASY, {"walkers": 500}),
        (NO_MODEL, {"walkers": 2, "flips": 900, "head_start_seconds": 0}),
        (NO_MODEL, {"walkers": 500, "flips": 9}),
        (NO_MODEL, {"seconds": 1e-9}),
        (Formula([[1], []]), {"head_start_seconds": 0}),
    ],
)
def test_auto_looks_for_no_gpu_that_could_not_help(monkeypatch, formula, options):
    monkeypatch.setattr(runtime, "find_gpu", lambda index: pytest.fail("it looked for a GPU"))
    found = sat.solve(formula, threads=1, **options)
    assert (found.satisfied, found.device) == (formula is EASY, "cpu")


@on_a_gpu
def test_given_walkers_find_the_same_model_when_they_move_to_the_gpu(where, monkeypatch):
    expected, advance = sat.solve(EASY, 60, device="cpu"), host.HostTeam.advance
    on_cpu = []
    monkeypatch.setattr(host.HostTeam, "advance", lambda x, n: on_cpu.append(n) or advance(x, n))
    moved = sat.solve(EASY, 60, threads=1, head_start_seconds=0)
    assert moved.satisfied and same(moved, expected) and set(on_cpu) == {0}


@on_a_gpu
def test_walkers_too_many_for_a_head_start_begin_on_the_gpu(where, monkeypatch):
    monkeypatch.setattr(solving, "_MOST_SIZE_FOR_HEAD_START", 100)
    monkeypatch.setattr(solving, "HostTeam", lambda *_: pytest.fail("it began on the CPU"))
    assert sat.solve(NO_MODEL, 60, flips=2, threads=1).flips == 120


@on_a_gpu
def test_after_the_head_start_both_devices_search(where):
    on_gpu = Walkers(NO_MODEL, device=where).count
    assert sat.solve(NO_MODEL, flips=5, threads=2).flips == 5 * (2 + on_gpu)


@on_a_gpu
@pytest.mark.parametrize(("gpu_flip_ns", "winner"), [(1, "cuda"), (10**6, "cpu")])
def test_the_nominal_clock_picks_the_winner_whatever_the_turns(
    where, monkeypatch, gpu_flip_ns, winner
):
    expected = sat.solve(EASY, threads=1, device=winner)
    monkeypatch.setattr(host, "ALONE_FLIPS", 0)
    monkeypatch.setattr(teams, "flip_ns", lambda formula, device: gpu_flip_ns)
    for first_flips in (1, 4096):
        monkeypatch.setattr(race, "_FIRST_FLIPS", first_flips)
        assert same(sat.solve(EASY, threads=1, head_start_seconds=0), expected)


def test_without_a_gpu_the_cpu_goes_on_after_its_head_start(monkeypatch):
    monkeypatch.setattr(solving, "choose", lambda *_: "cpu")
    for walkers in (None, 500):
        found = sat.solve(
            NO_MODEL, walkers, flips=20_000 // (walkers or 1), threads=1, head_start_seconds=1e-6
        )
        assert found.flips == 20_000


@on_a_gpu
def test_auto_needs_no_compiler_for_the_cpu_where_there_is_a_gpu(where, monkeypatch):
    def fail(source):
        raise runtime.CompileError("no compiler")

    monkeypatch.setattr(runtime, "load_cpu", fail)
    assert sat.solve(Formula([[1], [-2]]), 2, fused=True).assignment.tolist() == [True, False]


@pytest.mark.parametrize("fused", [True, False])
def test_a_model_that_the_host_rejects_is_an_error(monkeypatch, fused):
    monkeypatch.setattr(Walkers, "best", lambda self: sat.Best(0, 0, torch.tensor([False] * 2)))
    monkeypatch.setattr(host.HostTeam, "standing", lambda self: teams.Standing(0, 0, 0))
    with pytest.raises(runtime.KernelError, match="the host 1"):
        sat.solve(NO_MODEL, flips=9, device="cpu", fused=fused)


@pytest.mark.parametrize("seconds", [-1, float("nan"), 1e300, "1"])
def test_a_bad_head_start_is_refused(seconds):
    with pytest.raises(InputError, match="`head_start_seconds`"):
        sat.solve(EASY, head_start_seconds=seconds)


def test_a_formula_takes_integers_of_any_type():
    rows = [[], [1, -300], [], [], [256], []]
    for clauses in (rows, (np.array(x, np.int64) for x in rows), map(iter, rows)):
        formula = Formula(clauses)
        assert (formula.clauses(), formula.variables, formula.empty_clauses) == (rows, 300, 4)


@pytest.mark.parametrize("literal", [True, False, 0, 1.0, None, -(2**31), 2**31, 2**26 + 1])
def test_a_formula_names_the_clause_of_a_bad_literal(literal):
    with pytest.raises(InputError, match=f"clause 2 has {literal}, "):
        Formula([[1], [], [2, literal], [3]])


@given(st.lists(st.lists(st.integers(-5, 5).filter(bool), max_size=4), max_size=14))
def test_small_formulas_are_solved_exactly_when_they_can_be(clauses):
    formula, rows = Formula(clauses, 5), list(itertools.product([False, True], repeat=5))
    flags = [
        [any(row[abs(x) - 1] == (x > 0) for x in clause) for clause in clauses] for row in rows
    ]
    assert sat.true_clauses(formula, torch.tensor(rows)).tolist() == flags
    assert sat.solve(formula, 8, flips=500, device="cpu").satisfied == any(map(all, flags))


def test_a_solution_is_true_only_if_it_satisfies_the_formula():
    assert sat.solve(sat.Formula([[1], [-2]]), device="cpu")
    assert not sat.solve(sat.Formula([[1], [-1]]), flips=9, device="cpu")
