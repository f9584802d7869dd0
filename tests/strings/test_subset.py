import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import kernelnb as kn


def test_subset_counts_shared_subsets(rng):
    X = [set(rng.integers(0, 12, size).tolist()) for size in (0, 1, 5, 9, 12)]
    Z = [frozenset({1, 2, "new"}), set(), X[3] | {(1, 2)}]
    assert_allclose(kn.Subset()(X, Z), [[2 ** len(a & b) for b in Z] for a in X], rtol=1e-14)
    phi, _ = kn.Subset()._features(X + Z)
    assert_array_equal((phi @ phi.T).toarray(), [[2 ** len(a & b) for b in X + Z] for a in X + Z])
    assert kn.Subset()._features([{"b", "a"}])[1] == ["{}", "{'a'}", "{'b'}", "{'a', 'b'}"]
    assert kn.Subset()([set()]) == 1


def test_subset_is_exact():
    sets = [set(range(size)) for size in range(0, 1024, 11)]
    assert_array_equal(kn.Subset()(sets, sets[-1:])[:, 0], [2.0 ** len(each) for each in sets])


def test_subset_overflows_only_if_not_normalized():
    sets = [set(range(3000)), set(range(2, 3002))]
    assert_allclose(kn.Subset().normalized()(sets), [[1, 0.25], [0.25, 1]], rtol=1e-14)
    with pytest.raises(ValueError, match="overflows"):
        kn.Subset()(sets)
    with pytest.raises(MemoryError, match="sets with up to 3,000 members"):
        kn.Subset()._features(np.array(sets))
