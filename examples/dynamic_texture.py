"""Learn a rippling surface from 80 frames, and make 400 new ones."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.gpca import DynamicTexture
from gramstream.gpca.plot_video import plot_dynamic_texture

rng = np.random.default_rng(0)
t, y, x = np.ogrid[:80, :60, :80]
wander = rng.normal(0, 0.05, (3, 80, 1, 1)).cumsum(axis=1)
waves = [(0.2, 0.3, 0.1), (0.45, -0.2, 0.3), (0.8, 0.1, -0.5)]  # frequency and wave vector
frames = sum(np.sin(w * t - a * x - b * y + d) for (w, a, b), d in zip(waves, wander, strict=True))

texture = DynamicTexture(order=6).fit(frames)
new = texture.synthesize(400)
print("frequencies:", np.unique(abs(np.angle(texture.eigenvalues_))).round(2))
print(f"deviation of the clip {frames.std():.2f}, of the new frames {new.std():.2f}")

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 4))
plot_dynamic_texture(texture, left)
right.imshow(new[-1], cmap="gray")
figure.savefig("dynamic_texture.png")
