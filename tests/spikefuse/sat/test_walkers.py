import pytest
import torch
from tests.support.formulas import CASES, random_formula

from spikefuse import sat
from spikefuse.errors import InputError
from spikefuse.sat import Formula, ProbSat, Walkers, WalkSat, layout

FIELDS = ("assignments", "best_assignments", "false_clauses", "fewest_false", "flips", "models")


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


@pytest.mark.parametrize("fused", [True, False])
def test_walkers_that_keep_going_cannot_stop_at_a_model(fused):
    search = Walkers(Formula([[1]]), keep_going=True, device="cpu", fused=fused)
    with pytest.raises(InputError, match="does not go with `keep_going`"):
        search.advance(1, stop_at_model=True)
