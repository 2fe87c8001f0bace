"""Segment the tracks of three rigid bodies, when no track lasts the whole clip."""

import numpy as np

from gramstream.gpca import clustering_error, segment_motion
from gramstream.gpca.datasets import make_tracks
from gramstream.gpca.plot import plot_tracks

tracks, truth = make_tracks(sizes=[200, 120, 100], frames=30)
labels = segment_motion(tracks)
print(f"complete: {labels.max() + 1} motions, {clustering_error(truth, labels):.1%} mislabelled")

starts = np.random.default_rng(0).integers(0, 11, (len(tracks), 1))
frames = np.arange(30)
tracks[(frames < starts) | (frames >= starts + 20)] = np.nan
labels = segment_motion(tracks, n_motions=3)
print(f"20 frames each: {clustering_error(truth, labels):.1%} mislabelled")
plot_tracks(tracks, labels).figure.savefig("motion.png")
