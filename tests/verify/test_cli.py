import json
import os
import subprocess
import sys
import types

import pytest

from kernelnb.cli import main


@pytest.mark.parametrize(
    ("arguments", "code", "start"),
    [
        (["cos(norm(x-z))", "--dim", "1"], 0, "valid"),
        (["cos(norm(x-z))"], 1, "invalid"),
        (["-norm(x-z)"], 1, "invalid"),
        (["--domain", "nonnegative", "min(x[0],z[0])"], 0, "valid"),
        (["dot(x,z)", "--latex"], 0, r"\begin"),
        (["dot(x,z)", "--budget", "1e-9"], 3, "unknown"),
    ],
)
def test_verdicts(arguments, code, start, capsys):
    assert main(["verify", *arguments]) == code
    assert capsys.readouterr().out.startswith(start)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["verify"],
        ["verify", "exp("],
        ["verify", "1", "--dim", "-1"],
        ["verify", "x[3]", "--dim", "2"],
        ["verify", "1", "--domain", "complex"],
    ],
)
def test_bad_usage(arguments, capsys):
    with pytest.raises(SystemExit) as stop:
        main(arguments)
    assert stop.value.code == 2
    assert "error" in capsys.readouterr().err


def test_json(capsys):
    main(["verify", "x[0]*z[1]", "--json"])
    answer = json.loads(capsys.readouterr().out)
    assert (answer["status"], answer["counterexample"]["kind"]) == ("invalid", "asymmetric")


def test_as_a_module_on_an_ascii_terminal():
    command = [sys.executable, "-m", "kernelnb", "verify", "tanh(dot(x,z))", "--budget", "60"]
    environment = {**os.environ, "PYTHONIOENCODING": "ascii"}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert (result.returncode, result.stderr) == (1, "")
    assert result.stdout.startswith("invalid")


def test_warmup_prints_the_folder(monkeypatch, capsys):
    monkeypatch.setitem(
        sys.modules, "kernelnb.warmup", types.SimpleNamespace(warmup=lambda: "here")
    )
    assert main(["warmup"]) == 0
    assert capsys.readouterr().out == "here\n"


def test_a_crash_is_no_verdict(monkeypatch, capsys):
    monkeypatch.setattr("kernelnb.verify.decision.read", None)
    assert main(["verify", "1"]) == 4
    assert "TypeError" in capsys.readouterr().err
