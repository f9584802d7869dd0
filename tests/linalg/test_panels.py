"""Packed products, against sums in extended precision."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kernelnb.linalg import panels, tuning


@settings(max_examples=40, derandomize=True, deadline=None)
@given(
    shape=st.tuples(st.integers(1, 20), st.integers(1, 290), st.integers(1, 300)),
    orders=st.text("CF", min_size=2, max_size=2),
    factor=st.sampled_from([1.0, -1.0, 0.3]),
)
def test_views_of_any_shape_and_order(shape, orders, factor):
    rng, (height, depth, width) = np.random.default_rng(0), shape

    def view(rows, columns, order):
        scales = 10.0 ** rng.integers(-8, 9, (rows + 2, 1))
        return np.asarray(scales * rng.normal(size=(rows + 2, columns + 3)), order=order)[1:-1, 3:]

    a, b = view(height, depth, orders[0]), view(depth, width, orders[1])
    whole = rng.normal(size=(height + 2, width + 2))
    expected, sizes = whole.astype(np.longdouble), np.zeros(whole.shape)
    expected[1:-1, 1:-1] += factor * (a.astype(np.longdouble) @ b)
    sizes[1:-1, 1:-1] = np.abs(a) @ np.abs(b) + np.abs(whole[1:-1, 1:-1])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tuning, "FEWEST_PACKED_TERMS", 0)
        patch.setattr(tuning, "FEWEST_ROWS_TO_PACK", 0)
        panels.add_product(whole[1:-1, 1:-1], a, b, factor)
    assert (np.abs(whole - expected) <= 1e-14 * sizes).all()


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(ValueError, match="do not multiply"):
        panels.add_product(np.zeros((200, 100)), np.ones((200, 200)), np.ones((200, 200)))
