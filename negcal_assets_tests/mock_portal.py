"""A mock of ENCODE's portal and GENCODE's server, on loopback, with fault injection."""

import gzip
import hashlib
import threading
import time
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd

OFFLINE_URL = "http://127.0.0.1:9"  # a closed port
ERROR_PAGE = b"<!DOCTYPE html>\n<html><body>Down for maintenance</body></html>\n"
METADATA_NAME = "metadata"  # the key of the metadata query in `files` and `faults`


def get_file_url(accession):
    return f"https://www.encodeproject.org/files/{accession}/@@download/{accession}.bed.gz"


class MockPortal:
    """Two servers: the portal at `url`, which redirects downloads with a 307 to `storage_url`.

    Attributes:
        rows: The rows of the metadata.
        files: The content of each file, by file name.
        faults: By file name, a queue from which each request takes one fault: an HTTP status,
            "truncated", "html", "empty" or "wrong_content".
        retry_after: The Retry-After header of a 429 response.
        requests: The (monotonic time, path, User-Agent) of each request to the portal.
    """

    def __init__(self):
        self.rows, self.files, self.faults = [], {}, defaultdict(list)
        self.retry_after, self.requests = "1", []
        self._servers = [ThreadingHTTPServer(("127.0.0.1", 0), _Handler) for _ in range(2)]
        self.url, self.storage_url = (
            f"http://127.0.0.1:{server.server_port}" for server in self._servers
        )

    def __enter__(self):
        for server in self._servers:
            server.portal = self
            threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        for server in self._servers:
            server.shutdown()
            server.server_close()

    @property
    def env(self):
        """The environment variables that direct negcal to these servers."""
        return {"NEGCAL_ENCODE_URL": self.url, "NEGCAL_GENCODE_URL": self.storage_url}

    def serve_directory(self, directory):
        """Serve a saved metadata.tsv.gz from `directory`, and the peak files in its files/."""
        metadata_path = directory / "metadata.tsv.gz"
        table = pd.read_csv(metadata_path, sep="\t", dtype=str, keep_default_na=False)
        self.rows = table.to_dict("records")
        self.files |= {path.name: path.read_bytes() for path in (directory / "files").iterdir()}

    def add_peak_file(self, accession, experiment, target, cell_line, peaks, **columns):
        """Serve the BED file `peaks`, a path or bytes, and add a simulated metadata row for it."""
        data = peaks.read_bytes() if isinstance(peaks, Path) else peaks
        data = data if data.startswith(b"\x1f\x8b") else gzip.compress(data, mtime=0)
        self.files[f"{accession}.bed.gz"] = data
        columns = {"md5sum": hashlib.md5(data).hexdigest(), **columns}
        self.rows.append(make_metadata_row(accession, experiment, target, cell_line, **columns))

    def set_status(self, accession, status):
        next(row for row in self.rows if row["File accession"] == accession)["File Status"] = status

    def get_request_times(self, path_fragment):
        return [timestamp for timestamp, path, _ in self.requests if path_fragment in path]


def make_metadata_row(
    accession, experiment, target, cell_line="K562", replicates="1, 2", **columns
):
    return {
        "File accession": accession,
        "File format": "bed narrowPeak",
        "Output type": "peaks",
        "File assembly": "GRCh38",
        "Experiment accession": experiment,
        "Assay": "eCLIP",
        "Biosample term name": cell_line,
        "Experiment target": f"{target}-human",
        "Experiment date released": "2020-01-01",
        "Biological replicate(s)": replicates,
        "md5sum": "",
        "File download URL": get_file_url(accession),
        "File Status": "released",
    } | columns


def format_metadata(rows):
    return pd.DataFrame(rows).to_csv(sep="\t", index=False)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        portal, path = self.server.portal, self.path.partition("?")[0]
        name = path.rstrip("/").rpartition("/")[2]
        is_portal = portal.url.endswith(f":{self.server.server_port}")
        if is_portal:
            user_agent = self.headers.get("User-Agent", "")
            portal.requests.append((time.monotonic(), path, user_agent))
            if not user_agent or user_agent.startswith("Mozilla"):
                return self._respond(403, ERROR_PAGE)
        faults = portal.faults[name]
        if faults and isinstance(faults[0], int):
            status = faults.pop(0)
            headers = {"Retry-After": portal.retry_after} if status == 429 else {}
            return self._respond(status, ERROR_PAGE, headers)
        if is_portal and "/@@download/" in path:
            return self._respond(307, b"", {"Location": f"{portal.storage_url}/{name}?Signature=x"})
        serves_metadata = name == METADATA_NAME and portal.rows
        metadata = format_metadata(portal.rows).encode() if serves_metadata else None
        if (data := portal.files.get(name, metadata)) is None:
            return self._respond(404, ERROR_PAGE)
        fault = faults.pop(0) if faults else None
        if fault == "truncated":
            return self._respond(200, data[: len(data) // 2], {"Content-Length": len(data)})
        other_peaks = gzip.compress(b"chr1\t1\t2\t.\t0\t+\n")
        body_by_fault = {"html": ERROR_PAGE, "empty": b"", "wrong_content": other_peaks, None: data}
        return self._respond(200, body_by_fault[fault])

    def _respond(self, status, body, headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass
