import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from darknet_py.cfg.graph import read_graph
from darknet_py.zoo.catalog import ZOO, RemoteFile
from darknet_py.zoo.download import is_intact

from ..support import SHARED, needs_shared, official_weights

FILES = {"/toy.cfg": b"[net]\n", "/toy.weights": bytes(range(256)) * 4000}


@pytest.fixture
def server(monkeypatch):
    """A loopback site that has the model `toy`."""
    site = SimpleNamespace(files=dict(FILES), requests=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.requests.append(self.path)
            if self.path not in site.files:
                return self.send_error(404)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(site.files[self.path])

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        site.url = f"http://127.0.0.1:{http.server_port}"
        toy = {
            Path(name).suffix: RemoteFile(
                (f"{site.url}/gone", site.url + name), (len(data),), hashlib.sha256(data).hexdigest()
            )
            for name, data in FILES.items()
        }
        monkeypatch.setitem(ZOO, "toy", toy)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield site
        http.shutdown()


def test_it_tries_each_address_and_downloads_once(server, cli):
    assert cli("pull", "toy")[:2] == (0, "weights/toy.cfg\nweights/toy.weights\n")
    assert {f"/{path.name}": path.read_bytes() for path in Path("weights").iterdir()} == FILES
    assert cli("pull", "toy")[0] == 0
    assert server.requests == ["/gone", "/toy.cfg", "/gone", "/toy.weights"]


def test_a_mirror(server, cli):
    assert cli("pull", "toy", "--mirror", f"{server.url}/", "--to", "a/b")[0] == 0
    assert server.requests == list(FILES) and Path("a/b/toy.weights").exists()


@pytest.mark.parametrize(
    "sent, message",
    [
        (b"<!DOCTYPE html>", "web page"),
        (bytes(1000), "1,000 bytes"),
        (bytes(1_024_000), "SHA-256"),
        (bytes(1_024_001), "more"),
    ],
    ids=range(4),
)
def test_a_bad_download_leaves_no_file(sent, message, server, cli):
    server.files["/toy.weights"] = sent
    status, _, err = cli("pull", "toy")
    assert status == 1 and message in err and "404" in err
    assert [path.name for path in Path("weights").iterdir()] == ["toy.cfg"]


def test_the_users_own_files_are_kept(server, cli):
    for name in ("toy.cfg", "toy.weights"):
        Path(name).write_text("mine")
    status, _, err = cli("pull", "toy", "--to", ".")
    assert status == 1 and "toy.cfg: differs" in err and "toy.weights: exists" in err
    assert Path("toy.cfg").read_text() == Path("toy.weights").read_text() == "mine"


def test_an_unknown_model(cli):
    assert "Did you mean 'yolov4-tiny'" in cli("pull", "yolov4tiny")[2]


@needs_shared
@pytest.mark.parametrize("name", [name for name, files in ZOO.items() if ".cfg" in files])
def test_the_table_fits_the_official_cfgs(name):
    cfg = SHARED / "cfgs" / ZOO[name][".cfg"].urls[0].split("/")[3].lower() / f"{name}.cfg"
    assert is_intact(cfg, ZOO[name][".cfg"])
    assert {size - 4 * read_graph(cfg).weight_floats for size in ZOO[name][".weights"].sizes} <= {16, 20}


@pytest.mark.parametrize("name", ["yolov3-tiny", "yolov4-tiny"])
def test_the_table_fits_the_official_weights(name):
    assert is_intact(official_weights(name), ZOO[name][".weights"])


@needs_shared
@pytest.mark.parametrize(
    "backbone, name",
    [("darknet53.conv.74", "yolov3"), ("yolov4.conv.137", "yolov4"), ("yolov4-tiny.conv.29", "yolov4-tiny")],
)
def test_the_table_fits_the_backbones(backbone, name):
    layers = read_graph(SHARED / "cfgs/alexeyab" / f"{name}.cfg").layers[: int(backbone.rpartition(".")[2])]
    assert ZOO[backbone][""].sizes == (20 + 4 * sum(layer.weight_floats for layer in layers),)
