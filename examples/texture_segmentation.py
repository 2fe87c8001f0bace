"""Find a region that no single frame shows: first one that stays, then one that moves."""

import matplotlib.pyplot as plt
import numpy as np
from scipy import ndimage, signal

from gramstream.gpca import TextureSegmenter, segment_textures
from gramstream.gpca.plot_video import plot_textures

rng = np.random.default_rng(0)
t, y, x = np.ogrid[:80, :96, :128]


def texture(angle):
    noise = ndimage.gaussian_filter(rng.standard_normal((80, 96, 128)), (0, 1, 1))
    frames = signal.lfilter([1], [1, -1.8 * np.cos(angle), 0.81], noise, axis=0)
    return frames / frames.std()


slow, fast = texture(0.4), texture(1.2)
disc = (y - 48) ** 2 + (x - 35 - 0.7 * t) ** 2 < 28**2
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4))

still = np.where(disc[40], fast, slow)
labels = segment_textures(still, n_textures=2)
print(f"still disc: {(labels == disc[40]).mean():.1%} of pixels right")
plot_textures(still[-1], labels, left)

segmenter = TextureSegmenter()
for frame in np.where(disc, fast, slow):
    labels = segmenter.apply(frame)
agreement = (labels == disc[-1]).mean()
print(f"moving disc: {segmenter.n_textures_} textures, {max(agreement, 1 - agreement):.1%} right")
plot_textures(frame, labels, right)
figure.savefig("texture_segmentation.png")
