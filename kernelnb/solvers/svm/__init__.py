"""The dual problem of every SVM, and its solvers."""
