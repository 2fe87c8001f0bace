"""Generalized PCA: subspaces, motions, switched systems and dynamic textures."""
