"""Runs every `sh` and `python` block of the manual on simulated files, and checks its output.

Each page runs in its own copy of the input files. A `console` block needs a cluster, a scheduler
or a model hub, or does not terminate, and is not run.
"""

import os
import re
import shlex
import shutil
import subprocess
import sys
from functools import cache
from pathlib import Path

import pandas as pd
import pytest
import yaml

from negcal_assets.config.study import Study
from negcal_assets_tests import manual_inputs, studies
from negcal_assets_tests.manual_inputs import DOCS_DIRECTORY, extract_code_blocks
from negcal_assets_tests.mock_portal import MockPortal
from negcal_assets_tests.shared_data import CHECKOUT

PAGES = [CHECKOUT / "README.md", *sorted(DOCS_DIRECTORY.glob("*.md"))]
COMMANDS_TESTED_ELSEWHERE = ("make test", "negcal ui")
DEMO_ARGS, DEMO_DIRECTORY = ("make", "demo"), "out/demo"
INSTALL_STAMPS = (".venv/.core", ".venv/.extras")
# Runs the Makefile's recipes in the current environment. `--old-file` marks the stamps as up to
# date, and PYTHON and UV make any other install rule fail.
MAKE_COMMAND = [
    *("make", "-f", str(CHECKOUT / "Makefile"), f"BIN={Path(sys.executable).parent}"),
    *(f"--old-file={stamp}" for stamp in INSTALL_STAMPS),
    *("PYTHON=false", "UV=false"),
]
WINDOW_COLUMNS = {"id", "chrom", "start", "end", "strand", "label", "pair", "fold", "sequence"}


def extract_commands(page):
    """Return the commands in the `sh` blocks of `page`, with continuation lines joined."""
    lines = "".join(extract_code_blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [
        line
        for line in lines
        if shlex.split(line, comments=True) and not line.startswith(COMMANDS_TESTED_ELSEWHERE)
    ]


def get_option(args, name, default=None):
    return args[args.index(name) + 1] if name in args else default


def get_run_directory(args):
    return DEMO_DIRECTORY if args == DEMO_ARGS else get_option(args, "--out")


def get_overrides(args):
    """Return the values of the `--set KEY=VALUE` options by key."""
    values = (args[index + 1] for index, arg in enumerate(args) if arg == "--set")
    return dict(value.split("=", 1) for value in values)


def find_result_rows(stdout):
    """Return the models of the table rows that have an estimator and a four-decimal number."""
    return set(re.findall(r"(\w+) +(?:cross_fit|two_stage|held_out) .*\d\.\d{4}", stdout))


def check_run(args, stdout, directory):
    run_directory, overrides = directory / get_run_directory(args), get_overrides(args)
    study = yaml.safe_load((run_directory / "study.yaml").read_text())
    for key in overrides.keys() & {"seed", "arms", "models"}:
        assert study[key] == yaml.safe_load(overrides[key])
    table_names = ["folds", "ledger", "match_quality", "checks"]
    table_names += [f"controls/{name}" for name in study.get("controls", [])]
    table_names += ["nested_auroc", "arm_means"] if study["models"] else []
    tables = {name: studies.read_result_table(run_directory, name) for name in table_names}
    assert [name for name, table in tables.items() if table.empty] == []
    assert set(tables["ledger"].arm) == set(study["arms"])
    assert tables["checks"].passed.all()
    if "controls" in overrides:
        assert set(study["controls"]) == set(overrides["controls"].split(","))
    if study["models"]:
        assert set(tables["nested_auroc"].model) == set(study["models"])
        assert tables["nested_auroc"].composition_auroc.between(0, 1).all()
        for arm in set(tables["arm_means"].arm):
            assert re.search(
                rf"^{arm} +0\.\d{{3}} +0\.\d{{3}} +[+-]0\.\d{{4}}", stdout, re.MULTILINE
            )
        assert (run_directory / "results" / "spans.tsv").is_file()
    assert "</html>" in (run_directory / "report.html").read_text()


def check_audit(args, stdout, directory):
    user_model = get_option(args, "--score") or get_option(args, "--scores", "").partition("=")[0]
    assert (user_model or "kmer4") in find_result_rows(stdout)
    if report_name := get_option(args, "--report"):
        report = (directory / report_name).read_text()
        assert "</html>" in report and "kmer4" in report


def check_export(args, stdout, directory):
    if output_name := get_option(args, "--to"):
        output_directory = directory / output_name
        cells = pd.read_csv(output_directory / "cells.tsv", sep="\t")
        assert set(cells.dataset) == set(manual_inputs.SIMULATED_DATASET_BY_PROTEIN)
        for cell in cells.itertuples():
            windows = pd.read_csv(output_directory / cell.windows, sep="\t")
            assert set(windows.columns) >= WINDOW_COLUMNS
            assert windows.label.value_counts().to_dict() == {0: cell.pairs, 1: cell.pairs}
            assert windows.sequence.str.fullmatch("[ACGU]{101}").all()
        if "--plan" in args:
            plan = pd.read_csv(output_directory / "plan.tsv", sep="\t")
            assert len(plan) and {"job", "train_folds", "score_folds"} <= set(plan.columns)
    else:
        assert get_option(args, "--format") == "fasta"
        fasta = (directory / get_option(args, ">")).read_text()
        assert re.fullmatch(r"(>.+\n[ACGU]{101}\n)+", fasta)


def check_verify(args, stdout, directory):
    assert re.search(r"^Verified: [1-9]", stdout, re.MULTILINE)


def check_explain(args, stdout, directory):
    assert f"negatives/{get_option(args, '--dataset')}/{get_option(args, '--arm')}" in stdout


def check_spans(args, stdout, directory):
    assert "kmer4" in find_result_rows(stdout)


def check_fetch(args, stdout, directory):
    assert "2 datasets" in stdout and str(directory / "cache") in stdout
    assert any(path.is_file() for path in (directory / "cache").rglob("*"))


# By subcommand. A page that uses another subcommand fails until it has a check.
OUTPUT_CHECKS = {
    "demo": check_run,
    "run": check_run,
    "audit": check_audit,
    "export": check_export,
    "verify": check_verify,
    "explain": check_explain,
    "spans": check_spans,
    "fetch": check_fetch,
}


@pytest.fixture(scope="module")
def input_directory(tmp_path_factory):
    """The files that the examples read. Tests only copy it."""
    directory = tmp_path_factory.mktemp("manual_inputs")
    study_file = manual_inputs.write_study_inputs(directory)
    run_directory = tmp_path_factory.mktemp("manual_source")
    reader = studies.build_study(study_file, run_directory, "arms=[gc]", "models=[]")
    manual_inputs.write_audit_inputs(directory, reader)
    return directory


@pytest.fixture
def working_directory(input_directory, tmp_path):
    return shutil.copytree(input_directory, tmp_path / "work")


@pytest.fixture(scope="module")
def run_script(input_directory):
    """A function that runs a bash script in a directory, and returns its standard output.

    The script's `paper` and `encode` studies download simulated files from a mock portal.
    """
    with MockPortal() as portal:
        options = shlex.join(manual_inputs.publish_study_inputs(input_directory, portal))
        negcal = shlex.join(studies.NEGCAL_COMMAND)
        prelude = f"""set -e
            make() {{ command {shlex.join(MAKE_COMMAND)} "$@"; }}
            negcal() {{ case "$2" in
                paper) {negcal} "$@" {options} --set=proteins=QKI --set=cell_lines=K562;;
                encode) {negcal} "$@" {options};;
                *) {negcal} "$@";;
            esac; }}
        """

        def run_script(script, directory):
            process = subprocess.run(
                ["bash", "-c", prelude + script],
                cwd=directory,
                env=os.environ | portal.env,
                capture_output=True,
                text=True,
            )
            assert process.returncode == 0, f"{script}\n{process.stdout}{process.stderr}"
            assert "Traceback" not in process.stderr, process.stderr
            return process.stdout

        yield run_script


@pytest.fixture(scope="module")
def copy_shared_run(input_directory, run_script, tmp_path_factory):
    """A function that copies a command's run directory into a directory, and returns its stdout.

    Each distinct command is executed once, however many pages need its run.
    """

    @cache
    def execute_once(args):
        directory = shutil.copytree(input_directory, tmp_path_factory.mktemp("shared_run") / "work")
        return directory, run_script(shlex.join(args), directory)

    def copy_shared_run(args, destination):
        source, stdout = execute_once(args)
        shutil.copytree(source / get_run_directory(args), destination / get_run_directory(args))
        return stdout

    return copy_shared_run


@pytest.mark.parametrize("page", list(filter(extract_commands, PAGES)), ids=lambda page: page.name)
def test_shell_examples_produce_their_output(page, working_directory, run_script, copy_shared_run):
    exports = []
    for command in extract_commands(page):
        args = tuple(shlex.split(command, comments=True))
        if args[0] == "export":
            exports.append(command)
            continue
        if DEMO_DIRECTORY in args and not (working_directory / DEMO_DIRECTORY).exists():
            copy_shared_run(DEMO_ARGS, working_directory)
        if args == DEMO_ARGS or "--peaks" in args:
            stdout = copy_shared_run(args, working_directory)
        else:
            stdout = run_script("\n".join([*exports, command]), working_directory)
        print(f"$ {command}\n{stdout}")  # pytest shows it if the check fails
        OUTPUT_CHECKS[args[1]](args, stdout, working_directory)


def test_python_examples_evaluate_their_models(working_directory, run_script):
    (estimator_example,) = extract_code_blocks(DOCS_DIRECTORY / "your-own-model.md", "python")
    (audit_example,) = extract_code_blocks(DOCS_DIRECTORY / "audit.md", "python")
    statements = [
        estimator_example,
        "windows = 'test.tsv'",
        audit_example,
        "result.table.to_csv('builtin.csv')",
        "negcal.audit(windows, models={'forest': forest()}).table.to_csv('estimator.csv')",
    ]
    run_script(shlex.join([sys.executable, "-c", "\n".join(statements)]), working_directory)
    for name, models in {"builtin.csv": {"kmer4", "cnn"}, "estimator.csv": {"forest"}}.items():
        table = pd.read_csv(working_directory / name)
        assert models <= set(table.model) and table.contribution.notna().all()


def test_results_page_matches_the_demo(tmp_path, copy_shared_run):
    page = DOCS_DIRECTORY / "results.md"
    (sample_output,) = extract_code_blocks(page, "text")
    assert sample_output in copy_shared_run(DEMO_ARGS, tmp_path)
    documented_columns = dict(
        re.findall(r"^\| `(\w+)\.tsv` \|.*\| `(.*)` \|$", page.read_text(), re.MULTILINE)
    )
    del documented_columns["ratios"]  # the demo does not set `ratio`
    actual_columns = {
        path.stem: " ".join(pd.read_csv(path, sep="\t").columns)
        for path in (tmp_path / DEMO_DIRECTORY / "results").glob("*.tsv")
    }
    assert actual_columns == documented_columns


@pytest.mark.parametrize("stamps", [(), INSTALL_STAMPS[:1], INSTALL_STAMPS[1:], INSTALL_STAMPS])
def test_the_demo_command_installs_nothing(tmp_path, run_script, stamps):
    (tmp_path / ".venv").mkdir()
    for stamp in stamps:
        (tmp_path / stamp).touch()
    # --always-make treats every prerequisite as out of date.
    commands = run_script("make --dry-run --always-make --no-print-directory demo", tmp_path)
    assert commands == f"{Path(sys.executable).parent}/negcal run demo --out {DEMO_DIRECTORY}\n"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_yaml_examples_use_only_study_keys(page):
    for block in extract_code_blocks(page, "yaml"):
        assert yaml.safe_load(block).keys() <= Study.model_fields.keys()


def test_every_study_key_is_documented():
    text = "".join(page.read_text() for page in PAGES)
    assert [key for key in Study.model_fields if not re.search(rf"`{key}\b|\n{key}:", text)] == []
