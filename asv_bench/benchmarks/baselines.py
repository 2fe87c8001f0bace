"""The best plain array code for streaming DMD: a ring buffer and one BLAS product a frame."""

import numpy as np


class RingDMD:
    """Eigenvalues of a sliding window. ``xp`` is NumPy or CuPy; the small algebra is NumPy's."""

    def __init__(self, window, rank, dtype=np.float32, xp=np):
        self.window, self.rank, self.dtype, self.xp = window, rank, dtype, xp
        self.ring, self.gram, self.count = (
            None,
            np.zeros((window, window), np.result_type(dtype, float)),
            0,
        )

    def update(self, frame):
        xp, slot = self.xp, self.count % self.window
        if self.ring is None:
            self.ring = xp.zeros((self.window, frame.size), self.dtype)
        self.ring[slot] = xp.asarray(frame).ravel()
        row = self.ring @ (
            self.ring[slot].conj() if self.gram.dtype == complex else self.ring[slot]
        )
        self.gram[slot] = row if xp is np else row.get()
        self.gram[:, slot] = self.gram[slot].conj()
        self.count += 1
        return self

    def _reduce(self):
        order = np.arange(self.count, self.count + self.window) % self.window
        gram = self.gram[order][:, order]
        squares, vectors = np.linalg.eigh(gram[:-1, :-1])
        scaled = vectors[:, -self.rank :] / np.sqrt(np.abs(squares[-self.rank :]))
        return order, scaled, scaled.conj().T @ gram[:-1, 1:] @ scaled

    @property
    def eigs(self):
        return np.linalg.eigvals(self._reduce()[2])

    @property
    def modes(self):
        order, scaled, operator = self._reduce()
        weights = np.zeros((self.window, scaled.shape[1]), complex)
        weights[order[1:]] = scaled @ np.linalg.eig(operator)[1]
        product = self.ring.T @ self.xp.asarray(weights.view(float).astype(self.dtype))
        return product.view(np.result_type(self.dtype, np.complex64))

    @property
    def singular_values(self):
        return np.sqrt(np.abs(np.linalg.eigvalsh(self.gram)[::-1][: self.rank]))

    @property
    def left_vectors(self):
        squares, vectors = np.linalg.eigh(self.gram)  # in the ring's order, which serves as well
        weights = vectors[:, -self.rank :] / np.sqrt(np.abs(squares[-self.rank :]))
        return self.ring.T @ self.xp.asarray(weights.astype(self.dtype))
