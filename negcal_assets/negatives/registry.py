"""The sampling protocols, by the arm name that a study file uses."""

from negcal_assets.negatives import (
    bias_aware,
    bias_aware_region,
    dinuc,
    gc,
    same_gene,
    shuffled,
    transcribed,
)

PROTOCOLS = {
    "gc": gc.PROTOCOL,
    "dinuc": dinuc.PROTOCOL,
    "bias_aware": bias_aware.PROTOCOL,
    "bias_aware_region": bias_aware_region.PROTOCOL,
    "shuffled": shuffled.PROTOCOL,
    "same_gene": same_gene.PROTOCOL,
    "transcribed": transcribed.PROTOCOL,
}
