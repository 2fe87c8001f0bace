"""Generalized PCA: subspaces, motions, switched systems and dynamic textures.

Each name is imported on first use, so that a program loads only what it needs. Only `GPCA` itself
needs scikit-learn.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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

_MODULES = {
    "GPCA": "estimator",
    "DynamicGPCA": "dynamic",
    "DynamicTexture": "dynamic_texture",
    "SwitchedARX": "arx",
    "TextureSegmenter": "texture_segmenter",
    "WeakExcitationWarning": "arx",
    "clustering_error": "metrics",
    "segment_motion": "motion",
    "segment_shots": "shots",
    "segment_textures": "textures",
    "shot_novelty": "shots",
    "texture_flow": "flow",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
