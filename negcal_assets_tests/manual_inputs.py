"""Writes simulated input files under the names that the manual's examples use."""

import hashlib
import json
import re

import pandas as pd

from negcal_assets.core.files import RESOURCES_DIRECTORY
from negcal_assets.pipeline.export import format_cell
from negcal_assets_tests import studies
from negcal_assets_tests.shared_data import CHECKOUT

DOCS_DIRECTORY = CHECKOUT / "docs"
SIMULATED_DATASET_BY_PROTEIN = {"QKI": "SIM01_simA", "PUM2": "SIM03_simA"}


def extract_code_blocks(page, language):
    """Return the text of each fenced `language` block in the Markdown file `page`."""
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def write_study_inputs(directory):
    """Write the manual's study.yaml and the files that it names, and return its path."""
    study_file = studies.write_study(directory, proteins=3, sites=520)
    rows = ["dataset\tprotein\tcell_line\tpeaks"]
    for protein, dataset in SIMULATED_DATASET_BY_PROTEIN.items():
        (directory / "peaks" / f"{dataset}.bed").rename(directory / f"{protein}.bed")
        rows.append(f"{protein}\t{protein}\tK562\t{protein}.bed")
    (directory / "datasets.tsv").write_text("\n".join(rows))
    study_file.write_text(extract_code_blocks(DOCS_DIRECTORY / "study-file.md", "yaml")[0])
    return study_file


def write_audit_inputs(directory, reader):
    """Write the QKI `gc` cell of the run `reader` in each format that the audit examples read."""
    (directory / "windows.tsv").write_bytes(format_cell(reader, "QKI", "gc", "tsv"))
    windows = pd.read_csv(directory / "windows.tsv", sep="\t")
    gene_indices = windows.groupby(["chrom", windows.start // 10_000]).ngroup()
    gene_windows = windows[["sequence", "label"]].assign(gene=gene_indices)
    gene_windows.to_csv(directory / "genes.tsv", sep="\t", index=False)
    windows["mine"] = windows.sequence.str.count("UG")  # the manual's name for a user's scores
    windows["split"] = (windows.pop("fold") == 0).map({True: "test", False: "train"})
    test_rows = windows[windows.split == "test"]
    windows.to_csv(directory / "all.tsv", sep="\t", index=False)
    test_rows[["sequence", "label", "mine"]].to_csv(directory / "test.tsv", sep="\t", index=False)
    test_rows[["id", "mine"]].to_csv(directory / "predictions.csv", index=False)
    stems = {("train", 1): "pos", ("train", 0): "neg", ("test", 1): "tp", ("test", 0): "tn"}
    for split_and_label, rows in windows.groupby(["split", "label"]):
        path = directory / stems[split_and_label]
        path.with_suffix(".fa").write_text("".join(">" + rows.id + "\n" + rows.sequence + "\n"))
        bed_rows = rows[["chrom", "start", "end", "id", "label", "strand"]]
        bed_rows.to_csv(path.with_suffix(".bed"), sep="\t", index=False, header=False)
    manifest = extract_code_blocks(DOCS_DIRECTORY / "audit.md", "text")[0]
    (directory / "manifest.tsv").write_text(manifest)
    for protein in SIMULATED_DATASET_BY_PROTEIN:
        for stem in ("pos", "neg"):
            (directory / f"{protein}.{stem}.fa").symlink_to(f"{stem}.fa")


def publish_study_inputs(directory, portal):
    """Serve the study inputs in `directory` from the MockPortal `portal`.

    Returns:
        The `--set` options with which the `paper` and `encode` studies accept those files.
    """
    panel = pd.read_csv(RESOURCES_DIRECTORY / "panel.tsv", sep="\t", index_col="dataset")
    accessions = panel.loc["QKI_K562", ["file_accession", "experiment_accession"]]
    portal.add_peak_file(*accessions, "QKI", "K562", directory / "QKI.bed")
    portal.add_peak_file("F1", "E1", "PUM2", "K562", directory / "PUM2.bed")
    references, md5_by_url = pd.read_csv(RESOURCES_DIRECTORY / "references.tsv", sep="\t"), {}
    for row, name in zip(references.itertuples(), ["genome.fa", "genes.gtf"], strict=True):
        portal.files[row.file] = (directory / name).read_bytes()
        md5_by_url[row.url] = hashlib.md5(portal.files[row.file]).hexdigest()
    return [f"--set=md5={json.dumps(md5_by_url)}", "--set=folds=auto"]
