import gzip
import hashlib
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from negcal_assets.core.errors import InputError
from negcal_assets.sources import http
from negcal_assets.sources.downloads import DownloadError, Downloads
from negcal_assets.sources.encode import PORTAL_URL
from negcal_assets_tests.mock_portal import OFFLINE_URL, get_file_url

DATA = gzip.compress(b"".join(b"chr1\t%d\t%d\t.\t0\t+\n" % (n, n + 9) for n in range(5000)))
MD5 = hashlib.md5(DATA).hexdigest()
URL, FILE_NAME = get_file_url("ENCFF000AAA"), "ENCFF000AAA.bed.gz"


def make_downloads(portal, md5=MD5):
    portal.files.setdefault(FILE_NAME, DATA)
    return Downloads({PORTAL_URL: portal.url}, {URL: md5})


@pytest.mark.parametrize("fault", ["wrong_content", "truncated", "html", "empty", 429, 500, 503])
def test_a_transient_fault_is_retried(portal, no_delays, fault):
    portal.faults[FILE_NAME] = [fault]
    assert make_downloads(portal).fetch(URL).read_bytes() == DATA
    first_time, second_time = portal.get_request_times(FILE_NAME)
    assert fault != 429 or second_time - first_time >= int(portal.retry_after)


@pytest.mark.parametrize(
    ("retry_after", "min_delay"), [("3600", 0.2), ("Fri, 01 Jan 2100 00:00:00 GMT", 0.2), ("x", 0)]
)
def test_retry_after_is_capped_and_may_be_a_date_or_invalid(
    portal, no_delays, monkeypatch, retry_after, min_delay
):
    monkeypatch.setattr(http, "MAX_RETRY_AFTER_SECONDS", 0.2)
    portal.faults[FILE_NAME], portal.retry_after = [429], retry_after
    assert make_downloads(portal).fetch(URL).read_bytes() == DATA
    first_time, second_time = portal.get_request_times(FILE_NAME)
    assert min_delay <= second_time - first_time < 60


def test_retries_back_off_exponentially(portal, no_delays, monkeypatch):
    monkeypatch.setattr(http, "BACKOFF_FACTOR_SECONDS", 0.1)
    portal.faults[FILE_NAME] = [500, "truncated", "wrong_content"]
    make_downloads(portal).fetch(URL)
    delays = [later - earlier for earlier, later in pairwise(portal.get_request_times(FILE_NAME))]
    assert len(delays) == 3 and delays[1] >= 0.2 and delays[2] >= 0.4


@pytest.mark.parametrize(
    ("fault", "md5", "cause", "request_count"),
    [
        ("wrong_content", MD5, f"expected {MD5}", 4),
        ("truncated", MD5, "connection closed", 4),
        ("truncated", "", "connection closed", 4),
        ("html", MD5, "the response is a web page", 4),
        ("html", "", "the response is a web page", 4),
        ("empty", "", "the response is empty", 4),
        (404, MD5, "HTTP 404", 1),
        (500, MD5, "HTTP 500", 4),
    ],
)
def test_a_persistent_fault_is_reported_and_nothing_is_cached(
    portal, no_delays, tmp_path, fault, md5, cause, request_count
):
    portal.faults[FILE_NAME] = [fault] * 9
    with pytest.raises(DownloadError, match=cause) as raised:
        make_downloads(portal, md5).fetch(URL)
    assert URL in str(raised.value)
    assert len(portal.get_request_times(FILE_NAME)) == request_count
    cached_names = {path.name for path in (tmp_path / "cache").rglob("*") if path.is_file()}
    assert {name for name in cached_names if not name.endswith("lock")} == {"failure.txt"}


def test_a_truncated_gzip_is_rejected_without_an_md5(portal, no_delays):
    portal.files[FILE_NAME] = DATA[:-100]
    with pytest.raises(DownloadError, match="truncated"):
        make_downloads(portal, "").fetch(URL)


def test_get_local_path_does_not_retry_a_recent_failure(portal, no_delays):
    portal.faults[FILE_NAME] = [404]
    for _ in range(2):
        with pytest.raises(DownloadError, match="404"):
            make_downloads(portal).get_local_path(URL, download=True)
    assert len(portal.get_request_times(FILE_NAME)) == 1
    assert make_downloads(portal).fetch(URL).read_bytes() == DATA


def test_a_corrupt_copy_is_replaced_or_deleted(portal, no_delays):
    path = make_downloads(portal).fetch(URL)
    path.write_bytes(DATA[:99])
    assert make_downloads(portal).fetch(URL).read_bytes() == DATA
    path.write_bytes(DATA[:99])
    portal.faults[FILE_NAME] = [404]
    assert make_downloads(portal).fetch_all([URL], lambda fraction: None).keys() == {URL}
    assert make_downloads(portal).find_cached(URL) is None


def test_versions_of_one_url_are_cached_separately_by_md5(portal, no_delays):
    make_downloads(portal).fetch(URL)
    portal.files[FILE_NAME] = new_data = gzip.compress(b"chr2\t1\t2\t.\t0\t+\n")
    new_md5 = hashlib.md5(new_data).hexdigest()
    assert make_downloads(portal, new_md5).fetch(URL).read_bytes() == new_data
    assert make_downloads(portal).get_local_path(URL, download=False).read_bytes() == DATA


def test_concurrent_fetches_download_a_file_once(portal, no_delays):
    with ThreadPoolExecutor(4) as pool:
        paths = set(pool.map(lambda _: make_downloads(portal).fetch(URL), range(4)))
    assert [path.read_bytes() for path in paths] == [DATA]
    assert len(portal.get_request_times(FILE_NAME)) == 1


def test_clients_that_share_a_cache_share_the_rate_limit(portal):
    accessions = [f"ENCFF{number:03d}AAA" for number in range(22)]
    portal.files |= {f"{accession}.bed.gz": DATA for accession in accessions}
    urls, fractions = list(map(get_file_url, accessions)), []

    def fetch_batch(batch):
        return Downloads({PORTAL_URL: portal.url}, {}).fetch_all(batch, fractions.append)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(fetch_batch, [urls[:11], urls[11:]])) == [{}, {}]
    times = sorted(portal.get_request_times("@@download"))
    assert len(times) == 22
    assert times[-1] - times[0] > 2  # at ten requests a second, 21 intervals take 2.1 s
    assert max(fractions) == 1
    assert all(user_agent.startswith("negcal/") for _, _, user_agent in portal.requests)


@pytest.mark.parametrize(("url_count", "max_connection_count"), [(1, 2), (100, 12)])
def test_an_unreachable_host_is_tried_twice_and_then_skipped(
    portal, no_delays, monkeypatch, url_count, max_connection_count
):
    connections = []
    monkeypatch.setattr(http, "_block_host", lambda host, seconds: connections.append(host))
    urls = [get_file_url(f"ENCFF{number:03d}AAA") for number in range(url_count)]
    failures = Downloads({PORTAL_URL: OFFLINE_URL}, {}).fetch_all(urls, lambda fraction: None)
    causes = [error.cause for error in failures.values()]
    assert causes == ["127.0.0.1:9 is unreachable"] * url_count
    assert 2 <= len(connections) <= max_connection_count


def test_other_schemes_are_rejected(portal):
    with pytest.raises(InputError, match="not an http or https URL"):
        make_downloads(portal).fetch("ftp://127.0.0.1:9/genome.fa")
