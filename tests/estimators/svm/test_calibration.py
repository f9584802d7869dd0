"""The sigmoids against scikit-learn's calibration of the same scores."""

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from kernelnb.estimators.svm import calibration


@pytest.mark.filterwarnings("ignore:.*sample_weight")
@pytest.mark.parametrize("noise", [0, 1, 3])
@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_platt_scaling_at_any_scale(rng, noise, scale):
    X, counts = rng.normal(size=(200, 1)), rng.integers(1, 4, 200).astype(float)
    y = X[:, 0] + noise * rng.normal(size=200) > 0.5
    model = LogisticRegression().fit(X, y)
    theirs = CalibratedClassifierCV(FrozenEstimator(model)).fit(X, y, counts)
    scores = scale * model.decision_function(X)[:, None]
    ours = calibration.probabilities(calibration._sigmoids(scores, y.astype(int), counts), scores)
    np.testing.assert_allclose(ours, theirs.predict_proba(X), atol=1e-5)
