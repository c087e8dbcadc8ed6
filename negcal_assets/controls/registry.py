"""The controls that a study can name. To add one, write its module and register it here."""

from negcal_assets.controls import (
    baseline_order,
    baseline_share,
    class_ratio,
    estimands,
    homology,
    kmer_ladder,
    position,
    redraws,
    region,
    rescalings,
    strand,
    subsets,
    transfer,
)

CONTROLS = {
    "baseline_order": baseline_order.CONTROL,
    "estimands": estimands.CONTROL,
    "rescalings": rescalings.CONTROL,
    "baseline_share": baseline_share.CONTROL,
    "transfer": transfer.CONTROL,
    "kmer_ladder": kmer_ladder.CONTROL,
    "class_ratio": class_ratio.CONTROL,
    "subsets": subsets.CONTROL,
    "redraws": redraws.CONTROL,
    "homology": homology.CONTROL,
    "region": region.CONTROL,
    "strand": strand.CONTROL,
    "position": position.CONTROL,
}
