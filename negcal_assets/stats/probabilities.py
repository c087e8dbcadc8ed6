"""Conversion of probabilities to logits."""

import numpy as np


def convert_to_logits(probabilities: np.ndarray) -> np.ndarray:
    """Return the logits of `probabilities`, preserving ranks.

    An exact 0 or 1 is clipped to 1 beyond the range of the finite logits, so it is no outlier.
    """
    with np.errstate(divide="ignore"):
        logits = np.log(probabilities) - np.log1p(-probabilities)
    finite = logits[np.isfinite(logits)]
    return logits.clip(finite.min(initial=0) - 1, finite.max(initial=0) + 1)
