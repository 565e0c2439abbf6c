import numpy as np
import pytest

from edgefish.monitor.prevalence import Tally, corrected, error_rates, prevalence, wilson
from tests.monitor.simulation import sick_passages

TRIALS = 300


def covered(estimates, truth):
    return np.mean([estimate.low <= truth <= estimate.high for estimate in estimates])


@pytest.mark.parametrize(
    ("cases", "size", "low", "high"), [(81, 263, 0.2535, 0.3682), (0, 20, 0, 0.2005), (1, 29, 0.0018, 0.1963)]
)
def test_wilson_matches_newcombes_examples(cases, size, low, high):
    assert wilson(cases / size, size)[1:] == pytest.approx((low, high), abs=1e-4)


@pytest.mark.parametrize("truth", [0, 0.02, 0.2])
@pytest.mark.parametrize(
    ("stock", "passages", "lingering"), [(200, 60, 3), (200, 5000, 3), (5000, 60, 8), (5000, 3000, 8)]
)
def test_the_interval_covers_the_truth(truth, stock, passages, lingering):
    rng = np.random.default_rng(0)
    tanks = [sick_passages(rng, stock, truth, passages, lingering=lingering) for _ in range(TRIALS)]
    assert covered([prevalence(flags, stock) for flags in tanks], truth) >= 0.92
    if truth and passages > 100:  # treating passages as independent does not
        assert covered([wilson(flags.mean(), passages) for flags in tanks], truth) < 0.75


@pytest.mark.parametrize(("stock", "truth"), [(20, 0.05), (20, 0.2), (50, 0.02), (50, 0.2), (50, 0.5), (5000, 0.02)])
def test_the_interval_covers_the_truth_when_the_stock_is_not_given(stock, truth):
    rng = np.random.default_rng(0)
    assert covered([prevalence(sick_passages(rng, stock, truth, 5000)) for _ in range(TRIALS)], truth) >= 0.92


def test_the_interval_narrows_with_evidence_and_is_absent_without():
    flags = np.random.default_rng(0).random(20_000) < 0.02
    assert prevalence(flags, 5000).high - prevalence(flags, 5000).low < 0.012
    assert prevalence(np.zeros(20_000), 5000).high < 0.002 < 0.2 < prevalence(np.zeros(20), 5000).high
    assert prevalence([]) is None


@pytest.mark.parametrize("truth", [0, 0.02, 0.2])
def test_a_review_removes_the_bias_of_a_poor_model(truth):
    rng, raw, fixed = np.random.default_rng(1), [], []
    for _ in range(TRIALS):
        sick = sick_passages(rng, 2000, truth, 4000)
        flags = rng.random(len(sick)) < np.where(sick, 0.6, 0.05)
        tallies = [Tally(int(rng.choice(sick[flags == flag], 50, replace=False).sum()), 50) for flag in (True, False)]
        raw.append(prevalence(flags, 2000))
        fixed.append(corrected(raw[-1], *tallies, 2000))
    assert covered(raw, truth) < 0.5
    assert covered(fixed, truth) >= 0.92
    assert np.mean([estimate.share for estimate in fixed]) == pytest.approx(truth, abs=0.005)


@pytest.mark.parametrize(("stock", "stated"), [(30, None), (50, 50)])
def test_the_corrected_interval_covers_the_truth_in_a_small_tank(stock, stated):
    rng, fixed = np.random.default_rng(2), []
    for _ in range(TRIALS):
        sick = sick_passages(rng, stock, 0.2, 4000)
        flags = rng.random(len(sick)) < np.where(sick, 0.6, 0.25)
        tallies = [Tally(int(rng.choice(sick[flags == flag], 100).sum()), 100) for flag in (True, False)]
        fixed.append(corrected(prevalence(flags, stated), *tallies, stated))
    assert covered(fixed, 0.2) >= 0.9  # about 0.7 without the allowance for the stock


def test_many_confirmed_lesions_rule_out_none():
    assert corrected(wilson(0.125, 30), Tally(30, 50), Tally(1, 50)).low > 0.01


def test_a_correction_needs_answers_on_each_verdict_that_occurred():
    assert corrected(wilson(0.1, 100), Tally(9, 10), Tally(0, 0)) is None
    assert corrected(wilson(0, 100), Tally(0, 0), Tally(1, 10)).share == 0.1


def test_error_rates_of_a_known_table():
    sensitivity, false_alarms = error_rates(0.25, Tally(160, 250), Tally(40, 750))  # 200 sick among 1,000
    assert sensitivity.low < sensitivity.share == pytest.approx(160 / 200) and sensitivity.share < sensitivity.high
    assert false_alarms.low < false_alarms.share == pytest.approx(90 / 800) and false_alarms.share < false_alarms.high
