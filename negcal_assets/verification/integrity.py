"""Checks that the store and the result files are unmodified, consistent and current."""

import json
from itertools import zip_longest

import pandas as pd

from negcal_assets.core.files import compute_digest
from negcal_assets.core.tsv import format_tsv
from negcal_assets.pipeline.stages import controls
from negcal_assets.storage.cache import compute_cache_key
from negcal_assets.storage.format_1_tables import migrate_table
from negcal_assets.storage.lineage import collect_ancestors
from negcal_assets.storage.records import OK, SKIPPED, Record
from negcal_assets.storage.run_directory import (
    OUT_OF_DATE_FILE,
    REPORT_FILE,
    RESULTS_DIRECTORY,
    list_result_files,
)
from negcal_assets.verification.check_result import CheckResult
from negcal_assets.verification.run_artifacts import RunArtifacts

_PROVENANCE_KEYS = ("status", "key", "digest", "version", "inputs", "settings", "packages")


def check_store_integrity(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Check every table's checksum, and the key and input digests of every record in use."""
    store, records = artifacts.reader.cache.store, artifacts.records
    for path, record in records.items():
        if result.expect_true(record and record.path == path, f"store/{path}.json is corrupt"):
            assert record is not None
            message = f"store/{path}.parquet is missing, or has changed since it was written"
            result.expect_true(store.is_intact(record), message)
    checksum_records = _find_checksum_records(artifacts).values()
    output_paths = ["spans", *(record.path for record in checksum_records if record)]
    if not artifacts.stale_reason:
        control_records = controls.get_control_records(artifacts.reader).values()
        output_paths += [record.path for record in control_records if record.ok]
    for path, record in collect_ancestors(records.get, output_paths).items():
        result.expect_true(
            record.key == compute_cache_key(record),
            f"store/{path}.json was modified: its key does not match its inputs and settings",
        )
        changed_inputs = [
            input_path
            for input_path, digest in record.inputs.items()
            if (input_record := records.get(input_path)) is None or input_record.digest != digest
        ]
        result.expect_true(
            not changed_inputs,
            f"store/{', '.join(changed_inputs)} does not match the input digest in {path}",
        )
    if not artifacts.stale_reason:
        # Four assertions apply to `spans` and to each OK record. A skipped record is not an
        # ancestor of `spans`, so it gets only the first two.
        result.required_count = 4 + sum(
            4 if record.ok else 2 for record in artifacts.results.records
        )


def check_results_current(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Check that the stored results match the current study, and that no cell or control failed."""
    reader = artifacts.reader
    result.required_count = 2
    marker_path = reader.run_directory / RESULTS_DIRECTORY / OUT_OF_DATE_FILE
    result.expect_true(
        not marker_path.exists(), "results/ is marked as out of date. Run the study again."
    )
    if not result.expect_true(not artifacts.stale_reason, artifacts.stale_reason):
        return
    study_results = artifacts.results
    result.required_count += len(study_results.cells)
    reasons_by_cell = dict(list(study_results.failures.groupby(["dataset", "arm"]).reason))
    for cell in study_results.cells:
        reasons = "; ".join(dict.fromkeys(reasons_by_cell.get(cell, [])))
        result.expect_true(not reasons, f"{' '.join(cell)} has no result: {reasons}")
    result.required_count += len(reader.study.controls)
    for name, record in controls.get_control_records(reader).items():
        result.expect_true(record.status in (OK, SKIPPED), f"control {name}: {record.reason}")


def check_result_files(artifacts: RunArtifacts, result: CheckResult) -> None:
    """Check each result file's checksum, and compare the tables and provenance with the store."""
    _check_file_checksums(artifacts, result)
    results_directory = artifacts.reader.run_directory / RESULTS_DIRECTORY
    tables, records = artifacts.results.build_tables(), artifacts.results.records
    actual_texts = {}
    if artifacts.has_format_1_tables:  # they have fewer columns, and are compared on those
        del tables["comparisons"]
        for name, table in tables.items():
            stored_table = pd.read_csv(
                results_directory / f"{name}.tsv", sep="\t", dtype=str, keep_default_na=False
            )
            stored_table = migrate_table(name, stored_table)
            actual_texts[f"{name}.tsv"] = stored_table.to_csv(
                sep="\t", index=False, lineterminator="\n"
            )
            tables[name] = table[list(stored_table)]
    expected_texts = {f"{name}.tsv": format_tsv(table) for name, table in tables.items()}
    for name, data in controls.format_control_files(artifacts.reader).items():
        expected_texts[name] = data.decode()
    result.required_count += len(expected_texts) + len(records)
    for name, expected_text in expected_texts.items():
        with result.capture_errors(f"results/{name}"):
            actual_text = actual_texts.get(name) or (results_directory / name).read_text("utf-8")
            difference = _describe_first_difference(actual_text, expected_text)
            result.expect_true(not difference, f"results/{name}, {difference}")
    provenance = json.loads((results_directory / "provenance.json").read_bytes())["records"]
    for record in records:
        actual, expected = provenance.get(record.path, {}), record.to_dict()
        result.expect_true(
            all(actual.get(key) == expected[key] for key in _PROVENANCE_KEYS),
            f"results/provenance.json and the store differ on {record.path}",
        )


def _check_file_checksums(artifacts: RunArtifacts, result: CheckResult) -> None:
    run_directory = artifacts.reader.run_directory
    result.required_count = len(artifacts.get_record("spans").metadata["files"])
    for name, record in _find_checksum_records(artifacts).items():
        if record is None:
            message = f"results/{name} is listed as a result file, but no record has its checksum"
            result.expect_true(False, message)
            continue
        path = run_directory / RESULTS_DIRECTORY / name
        result.expect_true(
            path.is_file() and compute_digest(path.read_bytes()) == record.metadata["files"][name],
            f"results/{name} is missing, or has changed since it was written",
        )
    report_path, report_record = run_directory / REPORT_FILE, artifacts.records.get("report")
    if report_path.exists():
        result.expect_true(
            report_record
            and compute_digest(report_path.read_bytes()) == report_record.metadata.get("page"),
            f"{REPORT_FILE} is out of date, or has changed since it was written",
        )


def _find_checksum_records(artifacts: RunArtifacts) -> dict[str, Record | None]:
    """Map each file that negcal wrote to `results/` to the latest record with its checksum."""
    records = sorted(filter(None, artifacts.records.values()), key=lambda record: record.built_at)
    record_by_file = {
        name: record for record in records for name in record.metadata.get("files", ())
    }
    names = [name for name, record in record_by_file.items() if record.path == "spans"]
    names += list_result_files(artifacts.reader.run_directory / RESULTS_DIRECTORY)
    # A control's file has no checksum: it is compared with the control's stored table instead.
    return {name: record_by_file.get(name) for name in names if not name.startswith("controls/")}


def _describe_first_difference(actual_text: str, expected_text: str) -> str:
    """Describe the first field in which two TSV texts differ, or return "" if they are equal."""
    header = expected_text.partition("\n")[0].split("\t")
    line_pairs = zip_longest(actual_text.splitlines(), expected_text.splitlines(), fillvalue="")
    for line_number, (actual_line, expected_line) in enumerate(line_pairs, 1):
        if actual_line != expected_line:
            fields = zip_longest(header, actual_line.split("\t"), expected_line.split("\t"))
            column, actual, expected = next(field for field in fields if field[1] != field[2])
            return f"line {line_number}: {column} is {actual!r}, and the store gives {expected!r}"
    return ""
