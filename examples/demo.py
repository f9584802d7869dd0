"""Handwritten digits.

Train an SVM on digits, beside scikit-learn's. `make demo` runs this.
"""

import time

from sklearn import svm
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split

import kernelnb as kn
from kernelnb.engine.host import REGISTER_BYTES
from kernelnb.engine.threads import thread_count

X, X_test, y, y_test = train_test_split(*load_digits(return_X_y=True), random_state=0)
print(f"{len(X)} digits, {8 * REGISTER_BYTES}-bit SIMD, {thread_count()} threads")
print("The first run compiles for a few seconds. Times are the best of three.")

for task, labels, truth in (("ten digits", y, y_test), ("odd or even", y % 2, y_test % 2)):
    for name, model in (("kernelnb", kn.SVC(C=10)), ("scikit-learn", svm.SVC(C=10))):
        times = []
        for _ in range(3):
            started = time.perf_counter()
            accuracy = model.fit(X, labels).score(X_test, truth)
            times.append(time.perf_counter() - started)
        print(f"{task:12} {name:13} accuracy {accuracy:.4f}  fit and test {min(times):.4f} s")
