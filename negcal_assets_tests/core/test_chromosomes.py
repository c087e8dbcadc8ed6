from negcal_assets.core.chromosomes import select_primary_chromosomes


def test_primary_chromosomes_are_selected_in_natural_order_for_several_species():
    excluded = ["chrY", "MT", "chrUn_KI270302v1", "chr1_KI270706v1_random", "GL000009.2", "Pt"]
    for primary in (["chr1", "chr2", "chr10", "chrX"], ["2L", "2R", "3L", "X"], ["I", "II", "III"]):
        assert select_primary_chromosomes([*excluded, *primary[::-1]], 3) == primary
    scaffolds = ["scaffold_1", "scaffold_2"]
    assert select_primary_chromosomes([*scaffolds[::-1], "MT"], 2) == scaffolds
