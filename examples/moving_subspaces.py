"""Follow planes that turn, while one appears and another disappears."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.spatial.transform import Rotation

from gramstream.gpca import DynamicGPCA
from gramstream.gpca.plot_dynamic import plot_turning

rng = np.random.default_rng(0)
planes = [np.eye(3)[rows] for rows in ([0, 1], [1, 2], [2, 0])]
spins = 0.01 * np.array([[1, 0, 0], [0, 0.3, 0.6], [0.5, 0, 0]])  # radians a step
lives = range(80), range(120), range(40, 120)

tracker, history = DynamicGPCA(), []
for t in range(120):
    turned = [
        Rotation.from_rotvec(t * spins[k]).apply(planes[k]) for k in range(3) if t in lives[k]
    ]
    X = np.vstack([rng.normal(size=(70, 2)) @ plane for plane in turned])
    tracker.partial_fit(X + rng.normal(0, 0.01, X.shape))
    history.append(dict(zip(tracker.ids_, tracker.bases_, strict=True)))
    if t == 0 or history[-1].keys() != history[-2].keys():
        print(f"step {t}: labels {tracker.ids_}")

plot_turning(history)
plt.savefig("moving_subspaces.png")
