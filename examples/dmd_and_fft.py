"""Both rebuild a decaying sine. Beyond the data, the FFT repeats it and DMD lets it decay."""

import matplotlib.pyplot as plt
import numpy as np

from gramstream.dmd import DMD

t = np.arange(128)
truth = 0.97**t * np.sin(0.45 * t)
seen = truth[:64]

fit = DMD().fit(seen)
by_dmd = fit.forecast(t)
by_fft = np.tile(np.fft.ifft(np.fft.fft(seen)).real, 2)
print(f"DMD: {len(fit.eigs)} modes, error {np.abs(by_dmd - truth).max():.0e}")
print(f"FFT: {len(seen)} terms, error {np.abs(by_fft - truth).max():.0e}")
assert np.allclose(by_dmd, truth)

figure, ax = plt.subplots(figsize=(9, 3), layout="constrained")
ax.plot(t, by_fft, label="FFT")
ax.plot(t, by_dmd, label="DMD")
ax.plot(seen, "k.", label="Data")
ax.legend()
figure.savefig("dmd_and_fft.png")
