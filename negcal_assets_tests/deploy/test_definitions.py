"""The definitions with NEGCAL_BROKER set. No test here connects to a broker."""

from itertools import product

import dagster as dg
import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.definitions import defs
from negcal_assets.defs.cluster.settings import get_batch_size
from negcal_assets.defs.partitions import define_cell_partitions, make_cell_key, split_into_batches
from negcal_assets_tests import studies

UNUSED_BROKER_URL = "redis://127.0.0.1:1"


@pytest.fixture(scope="module")
def run_directory(small_study, tmp_path_factory):
    directory = tmp_path_factory.mktemp("set_up")
    overrides = ("--set", "models=kmer2,cnn", "--set", "controls=all")
    studies.run_negcal("run", small_study, "--out", directory, *overrides, "--set-up")
    return directory


@pytest.fixture
def load_definitions(monkeypatch, run_directory):
    def load(**variables):
        for name, value in {"NEGCAL_RUN": str(run_directory), **variables}.items():
            monkeypatch.setenv(name, value)
        definitions = defs()
        dg.Definitions.validate_loadable(definitions)
        return definitions

    return load


def test_set_up_computes_nothing(run_directory):
    assert (run_directory / "study.yaml").exists()
    assert not (run_directory / "store").exists() and not (run_directory / "results").exists()


def test_broker_changes_only_the_executor_and_backfill_policy(load_definitions):
    local = load_definitions(NEGCAL_BROKER="")
    cluster = load_definitions(NEGCAL_BROKER=UNUSED_BROKER_URL, NEGCAL_BATCH="5")
    assert (local.executor.name, cluster.executor.name) == ("in_process", "celery")
    for definitions, batch_size in ((local, None), (cluster, 5)):
        policies = [asset.backfill_policy for asset in definitions.assets if asset.partitions_def]
        assert {policy.max_partitions_per_run for policy in policies} == {batch_size}
    assert set(local.resolve_all_asset_keys()) == set(cluster.resolve_all_asset_keys())
    assert [job.name for job in local.jobs] == [job.name for job in cluster.jobs]


def test_only_asset_jobs_occupy_a_celery_worker(load_definitions):
    definitions = load_definitions(NEGCAL_BROKER=UNUSED_BROKER_URL)
    jobs = [definitions.resolve_job_def(job.name) for job in definitions.jobs]
    assert {job.name: job.executor_def.name for job in jobs} == {
        **dict.fromkeys(["add_a_dataset", "follow_releases", "update_study"], "in_process"),
        **dict.fromkeys(["build_negatives", "verify_results", "write_results"], "celery"),
    }


def test_every_step_has_a_queue(load_definitions):
    definitions = load_definitions(NEGCAL_BROKER=UNUSED_BROKER_URL)
    ops = [asset.op for asset in [*definitions.assets, *definitions.asset_checks]]
    queues = {op.name: op.tags.get("dagster-celery/queue") for op in ops}
    assert {name: queue for name, queue in queues.items() if queue != "cpu"} == {"cnn_cells": "gpu"}


@pytest.mark.parametrize("batch_size", [1, 2, 3, 50])
def test_batches_cover_each_cell_once(batch_size):
    datasets, arms = ["e", "a", "d", "b", "c"], ["gc", "dinuc"]
    cell_keys = [make_cell_key(*cell) for cell in product(datasets, arms)]
    partitions = define_cell_partitions(arms)
    with dg.DagsterInstance.ephemeral() as instance:
        instance.add_dynamic_partitions("dataset", datasets)
        with dg.partition_loading_context(dynamic_partitions_store=instance):
            batches = [
                partitions.get_partition_keys_in_range(dg.PartitionKeyRange(*bounds))
                for bounds in split_into_batches(cell_keys, batch_size)
            ]
    assert sorted(key for batch in batches for key in batch) == sorted(cell_keys)
    assert max(map(len, batches)) == min(batch_size, len(datasets))


@pytest.mark.parametrize("value", ["0", "many", "-2"])
def test_invalid_batch_size_error_names_the_variable(monkeypatch, value):
    monkeypatch.setenv("NEGCAL_BATCH", value)
    with pytest.raises(InputError, match=f"NEGCAL_BATCH.*{value}"):
        get_batch_size()
