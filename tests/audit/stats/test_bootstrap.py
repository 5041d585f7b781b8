import numpy as np
import pytest
from scipy.stats import binomtest

from audit.stats.bootstrap import mean_interval


@pytest.mark.parametrize(("ones", "zeros"), [(0, 20), (7, 13), (150, 50)])
def test_flags_get_the_clopper_pearson_interval(ones, zeros):
    interval = mean_interval([1] * ones + [0] * zeros, 0, 1)
    exact = binomtest(ones, ones + zeros).proportion_ci()
    assert (interval.lower, interval.upper) == pytest.approx(tuple(exact), abs=0.01)


def test_the_interval_covers_a_rare_paired_difference_with_few_items():
    rng = np.random.default_rng(0)
    samples = rng.choice([-1, 0, 1], p=[0.01, 0.93, 0.06], size=(200, 15))
    intervals = [mean_interval(sample, -1, 1) for sample in samples]
    assert np.mean([interval.lower <= 0.05 <= interval.upper for interval in intervals]) >= 0.95
