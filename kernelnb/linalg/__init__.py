"""Linear algebra that shares the thread pool, and that Ctrl-C can stop."""
