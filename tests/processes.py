"""Running Python in a real child process."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

ROOT = Path(__file__).parents[1]
SMOKE_TEST = """
import numpy as np, kernelnb as kn
X = np.arange(600.0).reshape(300, 2) / 100
assert np.allclose(kn.RBF()(X), np.exp(-((X[:, None] - X) ** 2).sum(2)))
"""


def start(*arguments, cwd=ROOT, **variables):
    environment = {k: str(v) for k, v in (os.environ | variables).items() if v is not None}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)], cwd=cwd, env=environment, **pipes
    )


def finish(process):
    try:
        output, errors = process.communicate(timeout=600)
    finally:
        process.kill()
    assert process.returncode == 0, output[-3000:] + errors[-3000:]
    return output


def run_code(code, **options):
    return finish(start("-c", textwrap.dedent(code), **options))
