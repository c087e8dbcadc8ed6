"""The store on the GCS emulator."""

import pytest

from negcal_assets.core.errors import NegcalError
from negcal_assets.pipeline.context import StudyContext
from negcal_assets.pipeline.stages import results
from negcal_assets.storage.cache import StaleError
from negcal_assets.storage.gcs import open_store, use_gcs_client
from negcal_assets_tests import servers, studies


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A client of the emulator, which appends the URL of each request to `requested_urls`."""
    directory = tmp_path_factory.mktemp("gcs")
    with servers.start_gcs_emulator(directory) as env, pytest.MonkeyPatch.context() as patch:
        for name, value in env.items():
            patch.setenv(name, value)
        from google.cloud.storage import Client

        client = Client.create_anonymous_client()
        client.requested_urls = []
        client._http.hooks["response"].append(
            lambda response, **_: client.requested_urls.append(response.url)
        )
        with use_gcs_client(lambda: client):
            yield client


def build_on_gcs(study_file, run_directory):
    store = f"store=gs://{servers.BUCKET}/{run_directory.name}/"
    studies.build_study(study_file, run_directory, store, "arms=gc,bias_aware", "models=kmer2")


def test_a_second_staleness_check_downloads_no_result(client, small_study, tmp_path, monkeypatch):
    build_on_gcs(small_study, tmp_path)
    monkeypatch.setenv("NEGCAL_CACHE", str(tmp_path / "empty cache"))

    def count_object_requests():
        client.requested_urls.clear()
        assert results.build_spans(StudyContext(tmp_path)).ok
        return sum("/o" in url for url in client.requested_urls)

    assert count_object_requests() > 50
    assert count_object_requests() == 2  # format.json and the listing


@pytest.mark.parametrize("damage", ["changed", "deleted"])
def test_a_damaged_table_is_detected_and_rebuilt(client, small_study, tmp_path, damage):
    build_on_gcs(small_study, tmp_path)
    expected_results = studies.read_result_files(tmp_path)
    blob = next(client.list_blobs(servers.BUCKET, prefix=f"{tmp_path.name}/scores/kmer2/"))
    blob = blob.bucket.blob(blob.name.rpartition(".")[0] + ".parquet")
    original = blob.download_as_bytes()
    if damage == "changed":
        blob.upload_from_string(original[:50] + bytes([original[50] ^ 1]) + original[51:])
    else:
        blob.delete()
    with pytest.raises(StaleError, match="missing or altered"):
        results.build_spans(StudyContext(tmp_path))
    build_on_gcs(small_study, tmp_path)
    assert blob.bucket.blob(blob.name).download_as_bytes() == original
    assert studies.read_result_files(tmp_path) == expected_results


def test_the_error_for_a_missing_bucket_names_the_store(client):
    with pytest.raises(NegcalError, match=r"gs://absent/run .* bucket exists"):
        open_store("gs://absent/run").load_record("datasets")
