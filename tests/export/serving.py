"""Running an exported model beside the estimator."""

import numpy as np
import onnx
import onnxruntime

METHODS = {
    "label": "predict",
    "prediction": "predict",
    "probabilities": "predict_proba",
    "scores": "decision_function",
    "transformed": "transform",
}


def serve(proto, X):
    """The outputs by name. `X` is a matrix, or a dict of inputs."""
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    values = session.run(None, X if isinstance(X, dict) else {"X": np.asarray(X)})
    return dict(zip((output.name for output in session.get_outputs()), values, strict=True))


def assert_serves(proto, model, X, tolerance=1e-9):
    """Each of the model's methods has an output, which agrees within a share of its scale."""
    outputs = serve(proto, X.toarray() if hasattr(X, "toarray") else X)
    assert {METHODS[name] for name in outputs} == {m for m in METHODS.values() if hasattr(model, m)}
    for name, found in outputs.items():
        expected = getattr(model, METHODS[name])(X)
        assert found.shape == expected.shape, name
        if name == "label":
            assert found.tolist() == expected.tolist()
        else:
            assert np.abs(found - expected).max() <= tolerance * np.abs(expected).max(), name


def own_rounding(model, rows):
    """How far the rows' last digits move the model's values, as a share of their scale.

    No other program can agree with the model more closely.
    """
    method = next(getattr(model, m) for m in reversed(METHODS.values()) if hasattr(model, m))
    values = method(rows)
    moved = [method(rows + steps * np.spacing(rows)) for steps in (-3, -2, -1, 1, 2, 3)]
    return np.abs(moved - values).max() / np.abs(values).max()
