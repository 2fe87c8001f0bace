"""Generalized PCA: subspaces, motions, switched systems and dynamic textures."""

from gramstream.gpca.arx import SwitchedARX, WeakExcitationWarning
from gramstream.gpca.dynamic import DynamicGPCA
from gramstream.gpca.dynamic_texture import DynamicTexture
from gramstream.gpca.estimator import GPCA
from gramstream.gpca.flow import texture_flow
from gramstream.gpca.metrics import clustering_error
from gramstream.gpca.motion import segment_motion
from gramstream.gpca.shots import segment_shots, shot_novelty
from gramstream.gpca.texture_segmenter import TextureSegmenter
from gramstream.gpca.textures import segment_textures

__all__ = [
    "GPCA",
    "DynamicGPCA",
    "DynamicTexture",
    "SwitchedARX",
    "TextureSegmenter",
    "WeakExcitationWarning",
    "clustering_error",
    "segment_motion",
    "segment_shots",
    "segment_textures",
    "shot_novelty",
    "texture_flow",
]
