"""Downloads, against a server on the loopback interface."""

import json
import socket
import ssl
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
import trustme
import ucimlrepo.fetch
from click.testing import CliRunner

from ensemble_cli.cli.main import main
from ensemble_cli.datasets import catalogue, download, network
from ensemble_cli.datasets.catalogue import CATALOGUE
from ensemble_cli.datasets.dataset import DatasetUnavailableError
from ensemble_cli.datasets.lookup import load_dataset
from ensemble_cli.errors import InputError

CSV_PATH = "/data.csv"


class FaultInjectingHandler(BaseHTTPRequestHandler):
    def do_GET(self):
        path = self.path.partition("?")[0]
        self.server.requests.append(path)
        body = self.server.files.get(path, b"")
        fault = self.server.faults[path].pop(0) if self.server.faults.get(path) else None
        if fault == "stall":
            self.server.closing.wait(10)
        elif isinstance(fault, tuple):
            self.send_response(fault[0])
            self.send_header("Retry-After", fault[1])
            self.end_headers()
        elif fault == "cut at a line end":  # without Content-Length, so that the client sees no error
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"".join(body.splitlines(keepends=True)[:100]))
        elif fault == "502":
            self.send_error(502)
        else:
            body = b"<html><body>Please log in</body></html>" if fault == "html" else body
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            while fault == "slow" and len(body) > 1 and not self.server.closing.wait(0.05):
                self.wfile.write(body[:1])
                body = body[1:]
            self.wfile.write(body[: len(body) // 2] if fault == "truncated" else body)

    def log_message(self, *_):
        pass


class MockServer(ThreadingHTTPServer):
    def __init__(self, tls=False):
        super().__init__(("127.0.0.1", 0), FaultInjectingHandler)
        if tls:
            context = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
            self.authority = trustme.CA()
            self.authority.issue_cert("127.0.0.1").configure_cert(context)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.files = {}
        self.faults = {}
        self.requests = []
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()

    def serve_uci_dataset(self, frame, targets, ids=(), host=None, types=None, n_listed_rows=None):
        """Serve `frame` as UCI does: its metadata at /api, which refers to a CSV file on `host`."""
        roles = dict.fromkeys(frame, "Feature") | dict.fromkeys(targets, "Target") | dict.fromkeys(ids, "ID")
        types = types or {}
        data = {"uci_id": 1, "name": "Synthetic", "data_url": (host or self.url) + CSV_PATH}
        data |= {"additional_info": None, "intro_paper": None, "num_instances": n_listed_rows or len(frame)}
        data["variables"] = [{"name": name, "role": roles[name], "type": types.get(name)} for name in frame]
        self.files["/api"] = json.dumps({"status": 200, "data": data}).encode()
        self.files[CSV_PATH] = frame.to_csv(index=False).encode()


@pytest.fixture
def list_cached_files(tmp_path, monkeypatch):
    """Redirect the cache to a temporary directory, and return a function that lists its files."""
    monkeypatch.setattr(catalogue, "user_cache_path", lambda _: tmp_path / "cache")
    return lambda: [path for path in (tmp_path / "cache").rglob("*") if path.is_file()]


@pytest.fixture
def server(list_cached_files, monkeypatch):
    with MockServer() as server:
        monkeypatch.setattr(ucimlrepo.fetch, "API_BASE_URL", f"{server.url}/api")
        monkeypatch.setattr(download, "GITHUB_URL", server.url)
        monkeypatch.setattr(network, "RETRY_DELAYS", (0, 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.delenv("ENSEMBLE_OFFLINE")
        yield server


def make_synthetic_dataset(name):
    """Return random features and a ground truth with the shape and class sizes of a catalogue entry."""
    entry = CATALOGUE[name]
    values = np.random.default_rng(0).normal(size=(entry.n_rows, entry.n_features)).round(3)
    return pd.DataFrame(values).add_prefix("x"), np.repeat(np.arange(entry.n_classes), entry.class_sizes)


def make_cardio_table():
    """Return a synthetic table like UCI's Cardiotocography, and the names of its two targets."""
    frame, ground_truth = make_synthetic_dataset("cardio")
    return frame.assign(CLASS=ground_truth + 1, NSP=ground_truth % 3), ["CLASS", "NSP"]


def test_cardio_uses_its_ten_classes_and_a_second_load_reads_the_cache(server):
    server.serve_uci_dataset(*make_cardio_table())
    first = load_dataset("cardio")
    features, ground_truth = make_synthetic_dataset("cardio")
    assert np.array_equal(first.features, features)
    assert np.array_equal(first.ground_truth, ground_truth)
    assert load_dataset("cardio", offline=True).checksum == first.checksum
    assert server.requests == ["/api", CSV_PATH]


def test_spf_decodes_its_one_hot_targets(server):
    frame, ground_truth = make_synthetic_dataset("spf")
    faults = pd.get_dummies(ground_truth, prefix="fault", dtype=int)
    server.serve_uci_dataset(frame.join(faults), list(faults))
    assert np.array_equal(load_dataset("spf").ground_truth, ground_truth)


def test_knowledge_keeps_the_training_rows_and_merges_a_label_variant(server):
    frame, ground_truth = make_synthetic_dataset("knowledge")
    frame["UNS"] = np.array(["Middle", "Low", "High", "very_low"])[ground_truth]
    frame.loc[257, "UNS"] = "Very Low"
    server.serve_uci_dataset(pd.concat([frame, frame[:145]]), ["UNS"])
    assert np.array_equal(load_dataset("knowledge").ground_truth, ground_truth)


@pytest.mark.parametrize("name", ["galaxy", "halfring"])
def test_pinned_file_gives_the_reference_copy(server, shared, name):
    path = download.PINNED_FILES[name].path
    server.files[f"/{path}"] = (shared / "datasets" / "originals" / path.rpartition("/")[2]).read_bytes()
    actual = load_dataset(name)
    expected = load_dataset(name, data_dir=shared / "datasets")
    assert (actual.checksum, actual.notes) == (expected.checksum, [])


@pytest.mark.parametrize(("name", "n_targets"), [("cardio", 2), ("spf", 7)])
def test_recorded_uci_response_gives_the_reference_copy(server, shared, name, n_targets):
    frame = pd.read_csv(shared / "cases" / "runs" / "uci" / f"{CATALOGUE[name].uci}.csv", dtype=str)
    server.serve_uci_dataset(frame, frame.columns[-n_targets:])
    actual = load_dataset(name)
    expected = load_dataset(name, data_dir=shared / "datasets")
    assert (actual.checksum, actual.notes) == (expected.checksum, [])


def test_any_uci_dataset_excludes_ids_and_other_targets(server):
    frame = pd.DataFrame(
        {"serial": [7, 3, 9, 4], "x": [1.5, None, 2.5, 9], "a": list("ppqq"), "b": list("rsrs")}
    )
    server.serve_uci_dataset(frame, ["a", "b"], ids=["serial"])
    with pytest.raises(InputError, match=r"2 target columns.*a, b"):
        load_dataset("mine", uci=545)
    dataset = load_dataset("mine", uci=545, label="b")
    assert dataset.features.tolist() == [[1.5], [2.5], [2.5], [9]]
    assert dataset.ground_truth.tolist() == [0, 1, 0, 1]
    assert load_dataset("mine", uci=545, label="a").ground_truth.tolist() == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("path", "fault", "cause"),
    [
        *[(path, "502", "HTTP 502") for path in ("/api", CSV_PATH)],
        *[(path, "stall", "sent nothing for") for path in ("/api", CSV_PATH)],
        *[(path, "truncated", "closed before the response was complete") for path in ("/api", CSV_PATH)],
        ("/api", "html", "not JSON"),
        (CSV_PATH, "html", "contained no rows"),
        (CSV_PATH, "slow", "took longer than"),
    ],
)
def test_fault_reports_its_cause_and_caches_nothing(
    server, list_cached_files, monkeypatch, path, fault, cause
):
    if fault in ("stall", "slow"):
        monkeypatch.setattr(network, "READ_TIMEOUT" if fault == "stall" else "TOTAL_TIMEOUT", 0.5)
    server.serve_uci_dataset(*make_cardio_table())
    server.faults[path] = [fault] * 5
    with pytest.raises(DatasetUnavailableError, match=f"{cause}.*`data_dir`"):
        load_dataset("cardio")
    assert not list_cached_files()
    assert server.requests.count(path) <= 3


def test_transient_faults_are_retried(server):
    server.serve_uci_dataset(*make_cardio_table())
    server.faults = {"/api": ["502"], CSV_PATH: ["truncated"]}
    assert len(load_dataset("cardio").ground_truth) == 2126


@pytest.mark.parametrize("resource", ["metadata", "csv", "pinned file"])
def test_untrusted_certificate_is_rejected(server, list_cached_files, monkeypatch, resource):
    with MockServer(tls=True) as untrusted_server:
        server.serve_uci_dataset(*make_cardio_table(), host=untrusted_server.url)
        monkeypatch.setattr(download, "GITHUB_URL", untrusted_server.url)
        if resource == "metadata":
            monkeypatch.setattr(ucimlrepo.fetch, "API_BASE_URL", f"{untrusted_server.url}/api")
        with pytest.raises(DatasetUnavailableError, match="certificate could not be verified"):
            load_dataset("galaxy" if resource == "pinned file" else "cardio")
        assert untrusted_server.requests == []
    assert not list_cached_files()


def test_private_certificate_authority_is_trusted_for_both_requests(server, monkeypatch, tmp_path):
    with MockServer(tls=True) as proxy:
        proxy.serve_uci_dataset(*make_cardio_table())
        proxy.authority.cert_pem.write_to_path(tmp_path / "company.pem")
        monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "company.pem"))
        monkeypatch.setattr(ucimlrepo.fetch, "API_BASE_URL", f"{proxy.url}/api")
        assert len(load_dataset("cardio").ground_truth) == 2126
        assert proxy.requests == ["/api", CSV_PATH]


def test_download_leaves_the_default_socket_timeout_unchanged(server, monkeypatch):
    default_timeouts = []
    monkeypatch.setattr(
        FaultInjectingHandler, "log_message", lambda *_: default_timeouts.append(socket.getdefaulttimeout())
    )
    server.serve_uci_dataset(*make_cardio_table())
    load_dataset("cardio")
    assert default_timeouts == [None, None]


@pytest.mark.parametrize(
    ("response", "cause"),
    [
        ({"status": 404, "message": "No such id"}, "No such id"),
        ({"status": 200, "data": {"data_url": None}}, "not as a table"),
        ({"status": 200, "data": {"data_url": "data.csv"}}, "not an HTTP or HTTPS URL"),
        ([], "not in the expected format"),
    ],
)
def test_response_without_a_table_reports_its_cause(server, response, cause):
    server.files["/api"] = json.dumps(response).encode()
    with pytest.raises(DatasetUnavailableError, match=cause):
        load_dataset("mine", uci=1)


def test_closed_port_is_reported_as_no_connection(server, monkeypatch):
    with MockServer() as closed_server:
        server.serve_uci_dataset(*make_cardio_table(), host=closed_server.url)
    with pytest.raises(DatasetUnavailableError, match="no connection"):
        load_dataset("cardio")


def test_changed_content_is_rejected(server, list_cached_files):
    frame, targets = make_cardio_table()
    server.serve_uci_dataset(frame[1:], targets)
    with pytest.raises(DatasetUnavailableError, match=r"2125 rows.*where cardio has 2126"):
        load_dataset("cardio")
    with pytest.raises(DatasetUnavailableError, match="checksum"):
        load_dataset("halfring")
    assert not list_cached_files()


def test_response_that_ends_within_a_row_is_rejected(server, list_cached_files):
    server.serve_uci_dataset(*make_cardio_table())
    server.files[CSV_PATH] = server.files[CSV_PATH][:100_000]
    with pytest.raises(DatasetUnavailableError, match="of the 2,126 rows"):
        load_dataset("mine", uci=1, label="CLASS")
    assert not list_cached_files()


def test_response_that_is_cut_at_a_line_end_is_rejected(server, list_cached_files):
    server.serve_uci_dataset(*make_cardio_table())
    server.faults[CSV_PATH] = ["cut at a line end"]
    with pytest.raises(DatasetUnavailableError, match="after 99 of the 2,126 rows"):
        load_dataset("mine", uci=1, label="CLASS")
    assert not list_cached_files()


@pytest.mark.parametrize(("n_rows", "n_listed_rows"), [(195, 197), (846, 946)])
@pytest.mark.parametrize("has_final_newline", [True, False])
def test_complete_response_may_have_fewer_rows_than_listed(server, n_rows, n_listed_rows, has_final_newline):
    frame = make_cardio_table()[0][:n_rows]
    server.serve_uci_dataset(frame, ["NSP"], n_listed_rows=n_listed_rows)
    if not has_final_newline:
        server.files[CSV_PATH] = server.files[CSV_PATH].rstrip()
    assert len(load_dataset("mine", uci=1).features) == n_rows


def test_variables_with_the_same_name_are_different_features(server):
    frame = pd.DataFrame([[0.5, 7.5, "a"], [1.5, 2.5, "b"], [0.25, 3.5, "a"]], columns=["x", "x", "y"])
    server.serve_uci_dataset(frame, ["y"])
    assert load_dataset("mine", uci=1).features.tolist() == [[0.5, 7.5], [1.5, 2.5], [0.25, 3.5]]


def test_declared_types_apply_to_the_download_and_to_the_cached_copy(server):
    frame = pd.DataFrame(
        {
            "thal": [3, 6, 7, 3],
            "month": [202401, 202402, 202404, 202409],
            "dose": [1, 2, 3, 4],  # would be inferred as row numbers
            "age": [50, 61, 50, 47],
            "y": list("abab"),
        }
    )
    types = {"thal": "Categorical", "month": "Date", "dose": "Continuous", "age": "Integer"}
    server.serve_uci_dataset(frame, ["y"], types=types)
    expected = [[1, 0, 0, 1, 50], [0, 1, 0, 2, 61], [0, 0, 1, 3, 50], [1, 0, 0, 4, 47]]
    for offline in False, True:
        dataset = load_dataset("mine", uci=1, offline=offline)
        assert dataset.features.tolist() == expected
        assert "Excluded as dates or times: 'month'." in dataset.notes


def test_catalogue_dataset_stays_numeric_whatever_uci_declares(server):
    frame, targets = make_cardio_table()
    server.serve_uci_dataset(frame, targets, types={"x0": "Date", "x1": "Categorical"})
    assert np.array_equal(load_dataset("cardio").features, frame.drop(columns=targets))


@pytest.mark.parametrize(
    ("status", "retry_after", "expected_delay"),
    [(429, "7", 7), (503, formatdate(1_000_030, usegmt=True), 30), (429, "soon", 0), (429, "-5", 0)],
)
def test_retry_waits_as_long_as_the_server_requests(server, monkeypatch, status, retry_after, expected_delay):
    delays = []
    clock = SimpleNamespace(sleep=delays.append, monotonic=time.monotonic, time=lambda: 1_000_000)
    monkeypatch.setattr(network, "time", clock)
    server.files["/file"] = b"content"
    server.faults["/file"] = [(status, retry_after)]
    assert network.fetch_url(f"{server.url}/file") == b"content"
    assert delays == [expected_delay]


def test_retry_after_beyond_the_timeout_fails_at_once(server):
    server.faults["/api"] = [(429, "3600")]
    with pytest.raises(DatasetUnavailableError, match=r"HTTP 429.*only after 3,600 s"):
        load_dataset("cardio")
    assert server.requests == ["/api"]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        *[(value, "offline mode") for value in ("y", "T", " Yes ", "on")],
        *[(value, "HTTP 404") for value in ("", "n", "0", "False")],
        ("ys", "ENSEMBLE_OFFLINE must be a boolean"),
    ],
)
def test_offline_variable_means_the_same_in_the_command_and_in_python(server, monkeypatch, value, cause):
    monkeypatch.setenv("ENSEMBLE_OFFLINE", value)
    server.faults["/api"] = [(404, "")] * 2
    assert cause in CliRunner().invoke(main, ["datasets", "fetch", "1"]).stderr
    with pytest.raises(InputError, match=cause):
        load_dataset("mine", uci=1)
    assert len(server.requests) == (2 if cause == "HTTP 404" else 0)


def test_corrupt_cache_is_downloaded_again(server, list_cached_files):
    server.serve_uci_dataset(*make_cardio_table())
    checksum = load_dataset("cardio").checksum
    cache_path = catalogue.get_cache_path("cardio")
    cache_path.write_bytes(cache_path.read_bytes()[:5000])
    assert load_dataset("cardio").checksum == checksum


def test_offline_makes_no_request_and_fetch_continues_with_other_datasets(server, monkeypatch):
    result = CliRunner().invoke(main, ["datasets", "fetch", "cardio", "iris", "--offline"])
    assert (result.exit_code, result.stdout) == (1, "iris: 150 rows, 4 features\n")
    assert "cardio.csv" in result.stderr
    assert "--data-dir or ENSEMBLE_DATA_DIR" in result.stderr
    monkeypatch.setenv("ENSEMBLE_OFFLINE", "1")
    with pytest.raises(DatasetUnavailableError, match="offline"):
        load_dataset("cardio")
    assert server.requests == []


def test_list_shows_the_source_of_each_dataset(server):
    server.serve_uci_dataset(*make_cardio_table())
    assert CliRunner().invoke(main, ["datasets", "fetch", "cardio"]).exit_code == 0
    lines = {
        line.split()[0]: line for line in CliRunner().invoke(main, ["datasets", "list"]).stdout.splitlines()
    }
    assert "cached" in lines["cardio"]
    assert "to download" in lines["spf"]
    assert "bundled" in lines["iris"]
