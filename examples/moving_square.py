"""The classical split of a square that moves over a gradient, in a batch and live."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.dmd import StreamingDMD, separate

frames = np.tile(np.linspace(30, 150, 128).astype(np.uint8), (100, 64, 1))
for t, frame in enumerate(frames):
    frame[10 + t // 3 : 20 + t // 3, t : t + 10] = 255

low_rank, sparse = separate(frames, time_axis=0, rank=10)
stream = StreamingDMD(window=100, rank=10)
for frame in frames:
    stream.update(frame)
assert np.allclose(stream.separate().sparse, sparse[-1])
assert np.array_equal(sparse[50] > 60, frames[50] == 255)

figure, axes = plt.subplots(1, 3, figsize=(11, 2.5), layout="constrained")
pictures = {"Frame": frames[50], "Low rank": low_rank[50], "Sparse": sparse[50]}
for ax, (title, picture) in zip(axes, pictures.items(), strict=True):
    ax.imshow(picture, cmap="gray", vmin=0, vmax=255)
    ax.set(title=title, xticks=[], yticks=[])
figure.savefig("moving_square.png")
