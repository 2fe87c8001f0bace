"""An eigenvalue's modulus sets its mode's growth, and its angle the frequency."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.dmd import DMD
from gramstream.dmd.plots import plot_eigenvalues

eigs = np.array([0.9, 1.0, 1.05]) * np.exp([0.3j, 0.7j, 1.3j])
X = np.random.default_rng(0).standard_normal((50, 3)) @ eigs[:, None] ** np.arange(20)

fit = DMD().fit(X)
print("growth rates", fit.growth_rate.round(4), "frequencies", fit.frequency.round(4))
assert np.allclose(np.sort_complex(fit.eigs), np.sort_complex(eigs))

figure, (circle, courses) = plt.subplots(1, 2, figsize=(10, 3.5), layout="constrained")
plot_eigenvalues(fit, circle)
courses.plot(fit.dynamics.real.T, ".-", label=[f"|λ| = {abs(eig):.2f}" for eig in fit.eigs])
courses.set(xlabel="Time", title="Dynamics")
courses.legend()
figure.savefig("eigenvalues_and_dynamics.png")
