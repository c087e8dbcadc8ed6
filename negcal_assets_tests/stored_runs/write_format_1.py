"""Write format_1.tar.xz. Run it with the negcal of commit 30117e4, and no later version.

Usage: python write_format_1.py ROOT ARCHIVE. Runs record absolute input paths, so ROOT must be a
new directory whose path reveals nothing about the machine. The archive used /data/simulated.
"""

import gzip
import hashlib
import os
import subprocess
import sys
import tarfile
from pathlib import Path

import pandas as pd

from negcal_assets.sources.simulated import write_simulated_study

ESTIMATOR_SOURCE = """from sklearn.feature_extraction.text import CountVectorizer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline


def make():
    return make_pipeline(CountVectorizer(analyzer="char", ngram_range=(3, 3)), MultinomialNB())
"""
STUDY = """genome: genome.fa
annotation: genes.gtf
datasets: metadata.tsv
models: [kmer4, kmer2, {name: cnn, device: cpu}, "bayes=my_models:make"]
controls: [baseline_order]
max_baseline_order: 3
min_pairs: 30
simulated: true
"""
BENCHMARK_STUDY = "benchmark: manifest.tsv\nmin_pairs: 30\nsimulated: true\n"


def run_negcal(*arguments):
    subprocess.run([sys.executable, "-m", "negcal_assets", *arguments], check=True)


def write_portal_metadata(inputs):
    """List the peak files as ENCODE does, because only such a study keeps releases."""
    rows = []
    for index, path in enumerate(sorted((inputs / "peaks").iterdir())):
        protein, cell_line = path.stem.split("_")
        name, data = f"F{index}.bed.gz", gzip.compress(path.read_bytes(), mtime=0)
        (inputs / name).write_bytes(data)
        path.unlink()
        rows.append(
            {
                "File accession": f"F{index}",
                "File format": "bed narrowPeak",
                "Output type": "peaks",
                "File assembly": "GRCh38",
                "Experiment accession": f"E{index}",
                "Assay": "eCLIP",
                "Biosample term name": cell_line,
                "Experiment target": f"{protein}-human",
                "Experiment date released": "2020-01-01",
                "Biological replicate(s)": "1, 2",
                "md5sum": hashlib.md5(data).hexdigest(),
                "File download URL": f"https://www.encodeproject.org/files/F{index}/@@download/{name}",
                "File Status": "released",
            }
        )
    (inputs / "peaks").rmdir()
    (inputs / "datasets.tsv").unlink()
    pd.DataFrame(rows).to_csv(inputs / "metadata.tsv", sep="\t", index=False)


def write_scores_and_benchmark(inputs, export_directory):
    manifest = []
    for cell in pd.read_csv(export_directory / "cells.tsv", sep="\t").itertuples():
        windows = pd.read_csv(export_directory / cell.windows, sep="\t")
        path = inputs / "scores" / cell.windows
        path.parent.mkdir(parents=True, exist_ok=True)
        scores = windows[["id", "fold"]].assign(score=windows.sequence.str.count("UGC") - 1.5)
        scores.to_csv(path, sep="\t", index=False)
        if cell.protein == "SIM01" and cell.arm != "bias_aware":
            windows = windows[["chrom", "start", "end", "strand", "label", "sequence"]]
            if cell.cell_line == "simB":
                is_test = windows.chrom.isin(["chr1", "chr2", "chr3", "chr4"])
                windows = windows.assign(split=is_test.map({True: "test", False: "train"}))
            name = f"{cell.dataset}.{cell.arm}.tsv"
            windows.to_csv(inputs / name, sep="\t", index=False)
            manifest.append({"dataset": cell.dataset, "arm": cell.arm, "windows": name})
    pd.DataFrame(manifest).to_csv(inputs / "manifest.tsv", sep="\t", index=False)


def remove_owner(member):
    member.uid = member.gid = 0
    member.uname = member.gname = ""
    return member


def main(root, archive_path):
    inputs = root / "inputs"
    os.environ.update(NEGCAL_CACHE=str(root / "cache"), NEGCAL_ENCODE_URL="http://127.0.0.1:9")
    write_simulated_study(inputs, proteins=3, sites=80)
    os.chdir(root)
    write_portal_metadata(inputs)
    (inputs / "my_models.py").write_text(ESTIMATOR_SOURCE)
    (inputs / "study.yaml").write_text(STUDY)
    negatives_only = ("--set", "models=[]", "--set", "controls=[]")
    run_negcal("run", "inputs/study.yaml", "--out", "negatives", *negatives_only)
    run_negcal("export", "negatives", "--to", "cells")
    write_scores_and_benchmark(inputs, root / "cells")
    (inputs / "study.yaml").write_text(STUDY + 'scores: {supplied: "scores/{dataset}/{arm}.tsv"}\n')
    (inputs / "benchmark.yaml").write_text(BENCHMARK_STUDY)
    for study, name in (("study", "peaks"), ("benchmark", "benchmark")):
        run_negcal("run", f"inputs/{study}.yaml", "--out", f"runs/{name}")
        run_negcal("verify", f"runs/{name}")
        run_negcal("export", f"runs/{name}", "--to", f"exports/{name}", "--plan")
    with tarfile.open(archive_path, "w:xz", preset=9) as archive:
        for name in ("inputs", "runs", "exports"):
            archive.add(name, filter=remove_owner)


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
