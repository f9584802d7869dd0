"""A size that a small file only states costs nothing to load."""

import re
import zipfile

import numpy as np
import pytest
from scipy import sparse

import kernelnb as kn


@pytest.mark.parametrize("kernel", [kn.RBF().on(slice(1, None)), kn.Periodic()], ids=repr)
def test_a_vast_sparse_width(kernel, tmp_path):
    X, width = sparse.csr_array(np.eye(6, 37)), 10**15
    kn.save(kn.SVC(kernel=kernel).fit(X, [0, 1] * 3), old := tmp_path / "old.knb")
    with zipfile.ZipFile(old) as source, zipfile.ZipFile(new := tmp_path / "new.knb", "w") as copy:
        for name in source.namelist():
            content = source.read(name)
            if name == "model.json":
                content = re.sub(rb"\b37\b", b"%d" % width, content)
            copy.writestr(name, content)
    model = kn.load(new)
    with pytest.raises(ValueError, match=f"expecting {width} features"):
        model.predict(X)
