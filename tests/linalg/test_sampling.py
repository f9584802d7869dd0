import numpy as np
import pytest

from kernelnb.linalg.sampling import Sample, priority_sample


def test_a_sample_holds_the_large_shares_and_estimates_sums(rng):
    scores, values = rng.lognormal(0, 1, 5000) * (np.arange(5000) % 4 > 0), rng.random(5000)
    scores[[1, 4999]] = 1e4
    samples = [priority_sample(scores, 200, rng) for _ in range(200)]
    for rows, _ in samples:
        assert len(rows) == 200 and (rows[0], rows[-1]) == (1, 4999) and scores[rows].all()
    estimates = [(values[rows] / probabilities).sum() for rows, probabilities in samples]
    assert np.mean(estimates) == pytest.approx(values[scores > 0].sum(), rel=0.03)


def test_rows_in_both_samples_take_the_seconds_chances():
    rows, probabilities = Sample(np.array([5, 2]), np.array([0.5, 0.2])).including(
        Sample.certain(np.array([5, 0]))
    )
    assert (rows.tolist(), probabilities.tolist()) == ([0, 2, 5], [1, 0.2, 1])
