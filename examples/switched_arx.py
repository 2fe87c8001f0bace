"""Identify a system that switches among three modes, in one batch and then sample by sample."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.gpca import SwitchedARX
from gramstream.gpca.plot_dynamic import plot_modes

rng = np.random.default_rng(0)
a, c = np.array([[1.2, -0.5], [-0.4, 0.2], [0.3, -0.6]]), np.array([0.8, -1.0, 0.4])
modes, u, y = rng.integers(3, size=80).repeat(25), rng.normal(size=2000), np.zeros(2000)
for t in range(2, 2000):
    y[t] = a[modes[t]] @ [y[t - 1], y[t - 2]] + c[modes[t]] * u[t - 1] + rng.normal(0, 0.02)

model = SwitchedARX().fit(u, y)
print(f"{model.n_modes_} modes of orders {model.na_} and {model.nc_}")
print(np.hstack([model.a_, model.c_]).round(3))

stream = SwitchedARX(3, 2, 1)
for t in range(400):
    stream.update(u[t], y[t])
print("after 400 samples:", np.hstack([stream.a_, stream.c_]).round(3), sep="\n")

plot_modes(y[:400], model.labels_[:400], plt.subplots(figsize=(9, 3), layout="constrained")[1])
plt.savefig("switched_arx.png")
