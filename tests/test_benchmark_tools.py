import json

import pytest

from benchmarks import compare, report


def save_run(path, seconds, peer_seconds):
    job = {"job": "fit", "seconds": seconds, "peer": "other", "peers": {"other": peer_seconds}}
    job |= {"ratio": peer_seconds / seconds, "target": 3, "note": ""}
    machine = {"versions": {}, "cpu": {"brand_raw": "A CPU"}, "threads": 2, "python_version": "3"}
    benchmarks = [{"fullname": "benchmarks/test_svm.py::test_fit[a]", "extra_info": job}]
    path.write_text(json.dumps({"machine_info": machine, "benchmarks": benchmarks}))
    return str(path)


@pytest.mark.parametrize(("seconds", "peer_seconds", "status"), [(3, 12, 0), (1, 2, 1)])
def test_a_lower_ratio_fails_and_a_slower_machine_does_not(seconds, peer_seconds, status, tmp_path):
    runs = save_run(tmp_path / "old", 1, 4), save_run(tmp_path / "new", seconds, peer_seconds)
    assert compare.main(runs) == status


def test_the_report_keeps_the_method_and_shows_misses(tmp_path, monkeypatch):
    monkeypatch.setattr(report, "DOCS", tmp_path)
    (tmp_path / "performance.md").write_text(f"Method.\n{report.MARKER}\nstale")
    report.main(save_run(tmp_path / "run", 1, 2))
    page = (tmp_path / "performance.md").read_text()
    assert page.startswith("Method.") and "stale" not in page and "2.0x | 3x, **missed**" in page
    assert (tmp_path / "performance.png").exists()
