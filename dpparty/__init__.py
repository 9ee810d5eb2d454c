"""Two organizations publish one differentially private table without showing their rows."""

from importlib import import_module
from typing import TYPE_CHECKING

from dpparty.errors import DppartyError, InputError, NotFinished, Refused

if TYPE_CHECKING:
    from dpparty.release.analyst import Release
    from dpparty.service.coordinator import Coordinator
    from dpparty.service.simulation import simulate

__all__ = [
    "Coordinator",
    "DppartyError",
    "InputError",
    "NotFinished",
    "Refused",
    "Release",
    "simulate",
]

# Loaded on first use, so that an analyst never imports gRPC and `--help` imports next to nothing.
_MODULES = {
    "Coordinator": "dpparty.service.coordinator",
    "Release": "dpparty.release.analyst",
    "simulate": "dpparty.service.simulation",
}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module 'dpparty' has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
