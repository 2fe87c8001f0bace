"""One decaying oscillation is one conjugate pair of modes, and each gives half of the data."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.dmd import DMD
from gramstream.dmd.plots import plot_eigenvalues

x, t = np.ogrid[:32, :60]
X = 0.97**t * np.cos(0.4 * x - 0.35 * t)

fit = DMD().fit(X)
halves = [np.outer(mode, course) for mode, course in zip(fit.modes.T, fit.dynamics, strict=True)]
print("moduli", np.abs(fit.eigs).round(6), "angles", np.angle(fit.eigs).round(6))
assert np.allclose(halves[0].real, X / 2)
assert np.allclose(halves[0].imag, -halves[1].imag)

figure, (circle, *panels) = plt.subplots(1, 4, figsize=(14, 3.5), layout="constrained")
plot_eigenvalues(fit, circle)
pictures = {"Data": X, "One mode, real": halves[0].real, "One mode, imaginary": halves[0].imag}
for ax, (title, picture) in zip(panels, pictures.items(), strict=True):
    ax.imshow(picture, cmap="PRGn", vmin=-1, vmax=1, aspect="auto")
    ax.set(title=title, xlabel="Time")
figure.savefig("decaying_pair.png")
