"""What a sequence model adds beyond linear composition, under each choice of negatives."""

from typing import TYPE_CHECKING, Any

from negcal_assets.core.errors import InputError, NegcalError

if TYPE_CHECKING:
    from negcal_assets.api import audit

__all__ = ["InputError", "NegcalError", "audit"]


def __getattr__(name: str) -> Any:
    """`audit` is imported on first use, so that importing the package stays cheap."""
    if name != "audit":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from negcal_assets.api import audit

    return audit


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
