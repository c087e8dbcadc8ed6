"""Controls as a study runs, stores and publishes them."""

import re
import shutil

import pandas as pd
import pytest

from negcal_assets.config.study import read_study
from negcal_assets.controls.base import LABEL_COLUMNS, TABLE_COLUMNS
from negcal_assets.controls.registry import CONTROLS
from negcal_assets.core.errors import InputError
from negcal_assets.defs.graph import build_study_assets
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import cells, controls
from negcal_assets_tests import studies
from negcal_assets_tests.controls.helpers import (
    FAST_SETTINGS,
    build_study_with_controls,
    get_row,
    get_value,
)
from negcal_assets_tests.shared_data import DATA, needs_data

ALL_CONTROLS = ("controls=all", *FAST_SETTINGS)


@pytest.fixture(scope="module")
def finished_run(small_study, tmp_path_factory):
    """The run directory of `small_study` with every control. Modify only a copy."""
    return build_study_with_controls(
        small_study, tmp_path_factory.mktemp("controls"), *ALL_CONTROLS
    )


def read_control_files(run_directory):
    paths = (run_directory / "results" / "controls").glob("*")
    return {path.stem: path.read_text() for path in paths}


def read_control_index(run_directory):
    return studies.read_result_table(run_directory, "controls/index").set_index("control")


def get_record_mtimes(run_directory):
    store = run_directory / "store"
    return {str(path.relative_to(store)): path.stat().st_mtime_ns for path in store.rglob("*.json")}


def find_rewritten_records(run_directory, old_mtimes):
    mtimes = get_record_mtimes(run_directory)
    return {path for path, mtime in mtimes.items() if old_mtimes.get(path) != mtime}


def test_every_control_publishes_a_table_with_the_common_columns(finished_run):
    assert list(read_control_index(finished_run).status) == ["ok"] * len(CONTROLS)
    for name in CONTROLS:
        table = studies.read_result_table(finished_run, f"controls/{name}")
        assert list(table) == TABLE_COLUMNS and table.value.notna().sum() > 5
        assert not table.duplicated(LABEL_COLUMNS).any()
        assert table.note.str.endswith("simulated data").all()


def test_new_table_version_rebuilds_no_measurement(
    small_study, finished_run, tmp_path, monkeypatch
):
    run_directory = studies.copy_directory(finished_run, tmp_path / "run")
    old_mtimes = get_record_mtimes(run_directory)
    monkeypatch.setattr(controls, "TABLE_VERSION", controls.TABLE_VERSION + 1)
    assert controls.are_controls_published(StudyContext(run_directory))
    assert not controls.are_controls_published(StudyContext(run_directory, is_strict=True))
    build_study_with_controls(small_study, run_directory, *ALL_CONTROLS)
    rewritten = find_rewritten_records(run_directory, old_mtimes)
    assert rewritten == {f"controls/{name}.json" for name in CONTROLS}


def test_tables_do_not_depend_on_the_worker_count(small_study, finished_run, tmp_path):
    build_study_with_controls(small_study, tmp_path, *ALL_CONTROLS, worker_count=2)
    assert read_control_files(tmp_path) == read_control_files(finished_run)


def test_resumed_run_rebuilds_only_the_missing_measurements(small_study, finished_run, tmp_path):
    run_directory = studies.copy_directory(finished_run, tmp_path / "run")
    old_mtimes = get_record_mtimes(run_directory)
    build_study_with_controls(small_study, run_directory, *ALL_CONTROLS)
    assert not find_rewritten_records(run_directory, old_mtimes)
    shutil.rmtree(run_directory / "store" / "control_cells" / "redraws" / "SIM01_simA")
    assert not controls.are_controls_published(StudyContext(run_directory))
    build_study_with_controls(small_study, run_directory, *ALL_CONTROLS)
    rewritten = find_rewritten_records(run_directory, old_mtimes)
    assert {path.rpartition("/")[0] for path in rewritten} == {"control_cells/redraws/SIM01_simA"}
    assert read_control_files(run_directory) == read_control_files(finished_run)
    assert controls.are_controls_published(StudyContext(run_directory))


def test_editing_a_dataset_recomputes_only_its_cells(small_study, tmp_path):
    study_file = studies.copy_directory(small_study.parent, tmp_path / "inputs") / "study.yaml"
    overrides = (*FAST_SETTINGS, "arms=gc,dinuc", "controls=redraws,transfer,rescalings")
    run_directory = build_study_with_controls(study_file, tmp_path / "run", *overrides)
    old_mtimes, old_files = get_record_mtimes(run_directory), read_control_files(run_directory)
    peak_file = study_file.parent / "peaks" / "SIM02_simB.bed"
    peak_file.write_text("".join(peak_file.read_text().splitlines(True)[20:]))
    build_study_with_controls(study_file, run_directory, *overrides)
    rewritten = find_rewritten_records(run_directory, old_mtimes)
    measurements = [path for path in rewritten if path.startswith("control_cells")]
    assert len(measurements) == 4 and all("SIM02_simB" in path for path in measurements)
    new_files = read_control_files(run_directory)
    assert [name for name, text in new_files.items() if text == old_files[name]] == ["index"]


def test_run_command_enables_retries_and_disables_controls(small_study, small_run, tmp_path):
    run_directory = studies.copy_directory(small_run, tmp_path / "run")
    old_mtimes, expression_file = get_record_mtimes(run_directory), tmp_path / "tpm.tsv"
    command = ["run", small_study, "--out", run_directory, "--workers", 1, "--set", "placebos=1"]
    command += ["--set", "controls=region,strand"]
    command += ["--set", f"expression={{simA: {expression_file}}}"]

    expression_file.write_text("gene_id\tTPM\nunknown_gene\t5\n")
    stdout = studies.run_negcal(*command, status=1).stdout
    assert "Controls, in results/controls: region" in stdout
    assert re.search("FAILED controls: strand: .*tpm.tsv: only 0 of its 1 genes", stdout)
    assert set(read_control_files(run_directory)) == {"index", "region"}
    assert read_control_index(run_directory).status["strand"] == "failed"
    rewritten = find_rewritten_records(run_directory, old_mtimes)
    stages = {path.split("/")[0].removesuffix(".json") for path in rewritten}
    assert not stages & {"windows", "negatives", "folds", "scores", "nested_auroc"}

    rows = "".join(f"g{number}\t{number % 5}\n" for number in range(200))
    expression_file.write_text(f"gene_id\tTPM\n{rows}")
    studies.run_negcal(*command)
    table = studies.read_result_table(run_directory, "controls/strand")
    labels = {"variant": "expressed", "measure": "kept_minus_placebo", "estimator": "cross_fit"}
    assert get_row(table, **labels, arm="dinuc-gc").datasets
    assert "Nothing has changed" in studies.run_negcal(*command).stderr

    studies.build_study(small_study, run_directory)
    assert read_control_files(run_directory) == {}


def test_single_cell_study_lists_its_skipped_controls(small_study, tmp_path):
    build_study_with_controls(
        small_study, tmp_path, *ALL_CONTROLS, "proteins=SIM02", "arms=shuffled"
    )
    skipped = read_control_index(tmp_path).query("status != 'ok'")
    assert set(skipped.status) == {"not allowed"} and skipped.reason.str.len().min() > 20
    assert set(skipped.index) == {"rescalings", "baseline_share", "transfer", "region", "strand"}
    assert set(read_control_files(tmp_path)) == {"index", *CONTROLS} - set(skipped.index)
    summary = "".join(controls.summarize_controls(StudyContext(tmp_path)))
    assert "do not allow: rescalings, transfer: it compares" in summary


class GcContent:
    """A user's model that scores each sequence by its GC count."""

    def fit(self, sequences, labels):
        return self

    def decision_function(self, sequences):
        return [sequence.count("G") + sequence.count("C") for sequence in sequences]


def test_study_without_a_kmer_model_refits_the_default_kmer(small_study, finished_run, tmp_path):
    models = "models=[negcal_assets_tests.controls.test_in_a_study:GcContent]"
    overrides = (*FAST_SETTINGS, models, "controls=transfer,estimands")
    files = read_control_files(build_study_with_controls(small_study, tmp_path, *overrides))
    assert files["transfer"] == read_control_files(finished_run)["transfer"]
    assert "kmer" not in files["estimands"] and "deviance" in files["estimands"]


def test_benchmark_study_skips_the_controls_that_need_protocols(finished_run, tmp_path):
    reader, manifest_rows = StudyContext(finished_run), []
    for arm in ("gc", "dinuc"):  # a benchmark's arms have no protocol, even with these names
        windows = cells.load_windows_table(reader, "SIM01_simA", arm).to_pandas()
        windows[["sequence", "label"]].to_csv(tmp_path / f"{arm}.csv", index=False)
        manifest_rows.append({"dataset": "D", "protein": "P", "arm": arm, "table": f"{arm}.csv"})
    pd.DataFrame(manifest_rows).to_csv(tmp_path / "manifest.csv", index=False)
    study_file = tmp_path / "study.yaml"
    study_file.write_text("benchmark: manifest.csv\nmin_pairs: 100\n")
    index = read_control_index(
        build_study_with_controls(study_file, tmp_path / "run", *ALL_CONTROLS)
    )
    skipped = set(index[index.reason.str.contains("ready-made", na=False)].index)
    assert skipped == {"transfer", "class_ratio", "redraws", "region", "strand", "position"}
    assert set(index.status.drop([*skipped, "baseline_share"])) == {"ok"}


def test_only_enabled_controls_are_assets(small_study):
    def list_control_specs(*overrides):
        assets = build_study_assets(read_study(small_study, overrides))
        return [spec for asset in assets for spec in asset.specs if spec.group_name == "f_controls"]

    (spec,) = list_control_specs("controls=region")
    assert spec.key.path == ["controls", "region"]
    assert [dependency.asset_key.path for dependency in spec.deps] == [["spans"]]
    assert not list_control_specs() and len(list_control_specs("controls=all")) == len(CONTROLS)


@pytest.mark.parametrize(
    ("override", "message"),
    [("controls=redraw", "Did you mean 'redraws'"), ("class_ratios=[1.5]", "an integer")],
)
def test_invalid_setting_is_rejected(small_study, override, message):
    with pytest.raises(InputError, match=message):
        read_study(small_study, [override])


def test_misspelled_cell_line_fails_the_control(small_study, finished_run, tmp_path):
    run_directory = studies.copy_directory(finished_run, tmp_path / "run")
    overrides = (*FAST_SETTINGS, "controls=strand", "expression={sima: x.tsv}")
    build_study_with_controls(small_study, run_directory, *overrides)
    assert "Did you mean 'sim" in read_control_index(run_directory).reason["strand"]


@needs_data
def test_unmodified_variants_equal_the_main_table_on_real_loci(tmp_path):
    build_study_with_controls(
        DATA / "loci" / "study.yaml",
        tmp_path,
        "arms=gc,bias_aware,bias_aware_region,shuffled",
        "controls=transfer,baseline_order,region",
        "max_baseline_order=2",
        "models=kmer4",
    )
    transfer, baseline_order, region = (
        studies.read_result_table(tmp_path, f"controls/{name}")
        for name in ("transfer", "baseline_order", "region")
    )
    arm_means = studies.read_result_table(tmp_path, "arm_means")
    for expected in arm_means.query("arm in ('gc', 'bias_aware')").itertuples():
        labels = {"estimator": expected.estimator, "arm": expected.arm, "statistic": "mean"}
        for table, variant in (
            (transfer, f"trained_on_{expected.arm}"),
            (baseline_order, "order_2"),
        ):
            actual = get_row(table, variant=variant, **labels)
            assert (actual.value, actual.ci_low) == (expected.contribution, expected.ci_low)
    assert set(arm_means.query("arm == 'shuffled'").composition_auroc) == {0.5}
    aurocs = region.query("measure == 'region_auroc'")
    assert set(aurocs.query("arm == 'bias_aware_region'").value) == {0.5}
    assert get_value(aurocs, variant="as_drawn", arm="gc", statistic="max") == 0.5
    assert get_value(aurocs, variant="as_drawn", arm="bias_aware", statistic="median") > 0.65
    assert "shuffled" not in set(region.arm)
