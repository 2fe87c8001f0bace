"""Recover a camera's sway over a stream that flows across its stony bed."""

import numpy as np
from scipy import ndimage

from gramstream.gpca import texture_flow
from gramstream.gpca.plot_video import plot_flow
from gramstream.reference.video import brightness_flow

rng = np.random.default_rng(0)
bed = 0.7 * ndimage.gaussian_filter(rng.standard_normal((90, 120)), 1)
water = ndimage.gaussian_filter(rng.standard_normal((90, 240)), 2)
times = np.arange(40)
path = np.column_stack([4 * np.sin(times / 5), 3 * np.cos(times / 8)])  # right, down
scenes = [bed + water[:, 3 * t : 3 * t + 120] for t in times]
frames = np.array([ndimage.shift(scenes[t], path[t, ::-1])[6:-6, 6:-6] for t in times])

flow = texture_flow(frames)
for name, found in ("texture constancy", flow), ("brightness constancy", brightness_flow(frames)):
    print(
        f"{name}: off by {np.hypot(*(found - np.diff(path, axis=0)).T).mean():.2f} pixels a frame"
    )
plot_flow(flow).figure.savefig("texture_flow.png")
