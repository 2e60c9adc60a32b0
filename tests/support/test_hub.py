"""A local stand-in for the Hub, which refuses some requests."""

import hashlib
import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

import dataprep
from dataprep import DataprepError

ROWS = [{"q": "hi", "a": "ho"}]


@pytest.fixture
def mock_hub(chatml, tmp_path, monkeypatch):
    """`refusal(file, nth request for it)` gives a status to refuse with, or None."""
    hub = SimpleNamespace(refusal=None, waits=[], requests=Counter())

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition("?")[0].rpartition("/")[2]
            hub.requests[name] += 1
            path, body = Path(chatml, name), b""
            headers = {"X-Repo-Commit": "0" * 40}
            if status := hub.refusal(name, hub.requests[name]):
                headers = {"RateLimit": '"resolvers";r=0;t=7'}
            elif path.is_file():
                status, body = 200, path.read_bytes()
                headers["ETag"] = hashlib.sha1(body).hexdigest()
            else:
                status, headers["X-Error-Code"] = 404, "EntryNotFound"
            self.send_response(status)
            for header in {**headers, "Content-Length": str(len(body))}.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        # These two clients keep the address that they were made with.
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", endpoint)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", hub.waits.append)
        yield hub
        server.shutdown()


def text_of_a_build(**options):
    data = dataprep.build(ROWS, out="out", overwrite=True, **options)
    return data.tokenizer().decode(data.dataset()[0]["input_ids"])


def test_a_rate_limit_is_waited_out_for_as_long_as_the_hub_asks(mock_hub):
    mock_hub.refusal = lambda file, nth: 429 if file == "tokenizer.json" and nth < 3 else None
    assert text_of_a_build(tokenizer="owner/tiny").startswith("<|im_start|>user\nhi")
    assert 8 in mock_hub.waits  # the 7 seconds of the header, and one to be safe


@pytest.mark.parametrize(("status", "said"), [(429, "too many requests"), (503, "unavailable")])
@pytest.mark.parametrize("refused", ["", "chat_template.jinja"])
@pytest.mark.parametrize("options", [{"tokenizer": "owner/tiny"}, {}], ids=["named", "default"])
def test_a_lasting_refusal_is_named(options, refused, status, said, mock_hub):
    mock_hub.refusal = lambda file, _: status if file.startswith(refused) else None
    with pytest.raises(DataprepError, match=f"{said} .HTTP {status}"):
        text_of_a_build(**options)
    assert max(mock_hub.requests.values()) > 3


def test_a_cached_tokenizer_needs_no_hub(mock_hub):
    mock_hub.refusal = lambda *_: None
    text = text_of_a_build(tokenizer="owner/tiny")
    mock_hub.refusal = lambda *_: 429
    assert text_of_a_build(tokenizer="owner/tiny") == text
    assert not any(wait >= 1 for wait in mock_hub.waits)
