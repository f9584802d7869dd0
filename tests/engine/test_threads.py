import weakref

import numpy as np

from kernelnb.engine import threads


def test_a_job_that_no_worker_reached_holds_no_memory(monkeypatch):
    stalled = threads._Process()
    stalled.workers = 1  # counted, but never woken
    monkeypatch.setattr(threads, "_process", stalled)
    data = np.arange(4)
    with threads.thread_limit(2):
        assert threads.run(data.item, [3, 1]) == [3, 1]
    watcher = weakref.ref(data)
    del data
    assert not stalled.jobs.empty() and watcher() is None
