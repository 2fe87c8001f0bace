"""The options that the SVD and DMD drivers share, checked once."""

from __future__ import annotations

import numbers
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from gramstream.dmd.decomposition import Decomposition, Rank
from gramstream.dmd.delays import MAX_DELAYS, choose_delays
from gramstream.dmd.history import History
from gramstream.kernels.checks import integer

Delays: TypeAlias = int | Literal["auto"]
Method: TypeAlias = Literal["standard", "tls", "optimized"]
AmplitudeMethod: TypeAlias = Literal["window", "first", "fast"]


def check_rank(rank: Any) -> Rank:
    """Return None, ``"auto"`` or a positive int."""
    if rank is None:
        return None
    if isinstance(rank, str):
        _one_of(rank, "rank", ("auto",), ", None or an integer")
        return "auto"
    if isinstance(rank, numbers.Real) and float(rank) < 1:
        raise ValueError(
            f'rank must be at least 1, not {rank}; None keeps all, and "auto" cuts noise'
        )
    return integer(rank, "rank")


def _one_of(value: Any, name: str, choices: tuple[str, ...], other: str = "") -> None:
    if value not in choices:
        listing = ", ".join(f'"{choice}"' for choice in choices)
        raise ValueError(f"{name} must be {listing}{other}, not {value!r}")


@dataclass
class Options:
    """How a history is decomposed; `gramstream.dmd.DMD` describes each option."""

    rank: Rank
    delays: Delays
    method: Method
    exact: bool
    amplitude_method: AmplitudeMethod

    def __post_init__(self) -> None:
        self.rank, self.exact = check_rank(self.rank), bool(self.exact)
        if isinstance(self.delays, str):
            _one_of(self.delays, "delays", ("auto",), " or an integer")
        else:
            self.delays = integer(self.delays, "delays")
        _one_of(self.method, "method", ("standard", "tls", "optimized"))
        _one_of(self.amplitude_method, "amplitude_method", ("window", "first", "fast"))
        if self.method == "optimized" and self.amplitude_method != "window":
            raise ValueError(
                'method="optimized" fits its amplitudes over the window, in no other way'
            )

    @property
    def rank_limit(self) -> int | None:
        return self.rank if isinstance(self.rank, int) else None

    @property
    def allows_averaging(self) -> bool:
        """Whether a fit of averaged snapshots may stand in: nothing here asks for a certain fit."""
        return (self.delays, self.method, self.amplitude_method) == ("auto", "standard", "window")

    def check_length(self, snapshots: int) -> None:
        """Refuse fewer snapshots than one pair takes."""
        needed = 2 if self.delays == "auto" else self.delays + 1
        if snapshots < needed:
            raise ValueError(
                f"DMD with delays={self.delays!r} needs {needed} snapshots, not {snapshots}"
            )

    def delays_for(self, history: History, cheap: int = MAX_DELAYS) -> int:
        """Return the count of delays, judged on the first stretch that any count explains."""
        if self.delays != "auto":
            return self.delays
        verdicts = (
            choose_delays(s, self.rank_limit, self.method, cheap) for s in history.samples()
        )
        return next((found for found in verdicts if isinstance(found, int)), 1)

    def decompose(self, history: History, delays: int) -> Decomposition:
        # Automatic delays multiply the noise's directions, and total least squares needs a cut.
        cut_noise = self.method == "tls" or (self.delays == "auto" and delays > 1)
        return Decomposition(
            history,
            "auto" if self.rank is None and cut_noise else self.rank,
            delays,
            method=self.method,
            exact=self.exact,
            amplitude_method=self.amplitude_method,
        )
