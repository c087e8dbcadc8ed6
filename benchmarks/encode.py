"""The time per pair on all of ENCODE's files, against that on the paper's 95.

    python benchmarks/full_scale.py FULL && python benchmarks/encode.py FULL/study.yaml ENCODE

ENCODE is a directory with the portal's metadata.tsv.gz, and the peak files under files/. The study
supplies the genome and the annotation. Nothing is downloaded. The reference is prepared and the
code is compiled beforehand, because that fixed cost would bias the ratio towards the larger study.
"""

import argparse
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pandas as pd
from measure import NEGCAL_COMMAND, describe_machine, measure_command

from negcal_assets.sources.encode import load_paper_files

MAX_COST_RATIO = 1.25


@contextmanager
def reserve_offline_url() -> Iterator[str]:
    """Yield a loopback URL whose port is bound but not listening, so that any download fails."""
    with socket.socket() as reserved_socket:
        reserved_socket.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{reserved_socket.getsockname()[1]}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", type=Path)
    parser.add_argument("encode", type=Path)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cache", type=Path, help="a cache directory with the prepared reference")
    args = parser.parse_args()
    print(describe_machine())
    paper_accessions = [file.accession for file in load_paper_files()]
    with tempfile.TemporaryDirectory() as directory_name, reserve_offline_url() as offline_url:
        temporary_directory = Path(directory_name)
        env = {
            "NEGCAL_CACHE": args.cache or temporary_directory / "cache",
            "NEGCAL_ENCODE_URL": offline_url,
        }
        study_arguments = [args.study, "--set", f"datasets={args.encode / 'metadata.tsv.gz'}"]

        def measure_pair_cost(label: str, accessions: list[str]) -> float:
            """Run `accessions`, or all files if empty. Return microseconds per pair of any arm."""
            run_directory = temporary_directory / label
            command = [*NEGCAL_COMMAND, "run", *study_arguments, "--workers", args.workers]
            if accessions:
                command += ["--set", f"accessions={','.join(accessions)}"]
            run = measure_command([*command, "--out", run_directory], env)
            table = pd.read_csv(run_directory / "results" / "nested_auroc.tsv", sep="\t")
            cells = table.drop_duplicates(["dataset", "arm"])
            microseconds = 1e6 * run.seconds / cells.pairs.sum()
            print(
                f"{label}: {cells.dataset.nunique()} datasets analysed, {cells.pairs.sum():,} "
                f"pairs, {run.seconds:.1f} s, {run.peak_gb:.2f} GB, {microseconds:.1f} µs per pair",
                flush=True,
            )
            return microseconds

        measure_command([*NEGCAL_COMMAND, "fetch", *study_arguments], env)
        measure_pair_cost("warm-up", paper_accessions[:4])
        paper_cost = measure_pair_cost("the paper's files", paper_accessions)
        cost_ratio = measure_pair_cost("all files", []) / paper_cost
    print(f"The time per pair on all files is {cost_ratio:.2f} times that on the paper's.")
    if cost_ratio > MAX_COST_RATIO:
        sys.exit(f"The ratio {cost_ratio:.2f} exceeds the maximum of {MAX_COST_RATIO}.")


if __name__ == "__main__":
    main()
