"""Numbers and text together.

One kernel reads both columns of a frame, and is tuned by name.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import kernelnb as kn

rng = np.random.default_rng(0)
jobs = ["data engineer", "senior engineer", "engineering lead", "pastry chef", "head chef", "baker"]
frame = pd.DataFrame({"age": rng.uniform(20, 65, 300), "title": rng.choice(jobs, 300)})
wanted = frame.title.str.contains("engineer") ^ (frame.age > 45)

age, title = kn.RBF().on("age").named("age"), kn.Subsequence(3).on("title")
for kernel in (age + title, age * title):  # only the product lets the two interact
    search = kn.SVCCV(kernel=kernel, kernel_grid={"age__kernel__gamma": [0.001, 0.01]})
    print(f"{kernel!r}: accuracy {search.fit(frame, wanted).best_score_:.2f}")
assert search.best_score_ > 0.95

ordered = frame.sort_values(["title", "age"])
display = kn.plot.GramDisplay.from_kernel(search.best_estimator_.kernel_, ordered, ordered.title)
display.figure_.axes[0].tick_params("x", labelrotation=90)
plt.show()
