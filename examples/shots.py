"""Find the cuts between three panning shots, one of which has a flash."""

import numpy as np
from scipy import ndimage

from gramstream.gpca import segment_shots, shot_novelty
from gramstream.gpca.plot_video import plot_shots

rng = np.random.default_rng(0)
frames = []
for length in 40, 25, 55:
    scene = ndimage.gaussian_filter(rng.random((72, 96 + length)), 3)
    frames += [scene[:, t : t + 96] for t in range(length)]
frames[90] = np.ones((72, 96))

starts = segment_shots(frames)
print("shots start at", starts.tolist())
plot_shots(shot_novelty(frames), starts).figure.savefig("shots.png")
