"""An owner's local tools. They open no connection of their own and spend no budget."""

from importlib import import_module
from typing import TYPE_CHECKING

from dpparty.errors import DppartyError

if TYPE_CHECKING:
    from dpparty.toolbox.filtering import apply_filter, fit_filter, tradeoff
    from dpparty.toolbox.identifiers import rows_at_risk, scan
    from dpparty.toolbox.images import perturb
    from dpparty.toolbox.recovery import audit
    from dpparty.toolbox.transformer import MinimaxFilter

__all__ = [
    "MinimaxFilter",
    "apply_filter",
    "audit",
    "fit_filter",
    "perturb",
    "rows_at_risk",
    "scan",
    "tradeoff",
]

_MODULES = {
    "MinimaxFilter": "transformer",
    "apply_filter": "filtering",
    "audit": "recovery",
    "fit_filter": "filtering",
    "perturb": "images",
    "rows_at_risk": "identifiers",
    "scan": "identifiers",
    "tradeoff": "filtering",
}
_EXTRA = {"PIL", "matplotlib", "pydicom", "scipy", "skimage", "sklearn"}


def __getattr__(name: str) -> object:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    try:
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
    except ModuleNotFoundError as error:
        package = (error.name or "").partition(".")[0]
        if package not in _EXTRA:
            raise
        raise DppartyError(
            f"This tool needs the toolbox extra ({package} is missing). "
            "Install it from dpparty's source folder: pip install '.[toolbox]'"
        ) from None
