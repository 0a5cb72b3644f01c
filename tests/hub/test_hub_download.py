"""Fetching models, against a mock Hub and against huggingface_hub."""

import json
import os
import random
import shutil
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir

from hub.mock_hub import MODEL, OLD_NAME, MockHub, Server, etag_of
from support.programs import BUILD, ROOT

WEIGHTS = "model.safetensors"
ALL_PARTS = "config,tokenizer,weights"
NEEDED = {
    "config.json": b'{"model_type": "gpt2"}',
    "generation_config.json": b"{ }",
    "tokenizer_config.json": b"{}",
    "chat_template.jinja": b"{{ messages }}",
    "tokenizer.json": b'{"model": {}}',
    WEIGHTS: random.Random(0).randbytes(400_000),
}
SPARE = {"pytorch_model.bin": b"bin", "vocab.json": b"[]", "merges.txt": b"", "README.md": b"#"}


class Client:
    """Runs the probe with its own home folder and no variable but those given."""

    def __init__(self, hub, home):
        self.home, self.cache = home, home / ".cache" / "huggingface" / "hub"
        self.variables = {"HOME": str(home), "HF_ENDPOINT": hub.front.url}

    def run(self, name=MODEL, parts=ALL_PARTS, revision="main", **variables):
        command = [BUILD / "hub_probe", "fetch", name, parts, revision]
        environment = self.variables | variables
        return subprocess.run(
            command, env=environment, cwd=self.home, capture_output=True, text=True, timeout=60
        )

    def fetch(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.splitlines()[0])

    def refusal(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 2, result.stderr
        return result.stderr.splitlines()[-1]

    def leave_partial(self, content):
        blobs = self.cache / "models--acme--tiny" / "blobs"
        blobs.mkdir(parents=True)
        (blobs / f"{etag_of(WEIGHTS, NEEDED[WEIGHTS])}.incomplete").write_bytes(content)


@pytest.fixture
def hub():
    mock = MockHub()
    mock.push(NEEDED | SPARE)
    yield mock
    mock.close()


@pytest.fixture
def client(hub, tmp_path):
    return Client(hub, tmp_path)


def contents(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def ranges(hub):
    return [request.headers.get("Range") for request in hub.transfers(WEIGHTS)]


@pytest.mark.parametrize(
    ("parts", "files"),
    [
        (ALL_PARTS, NEEDED),
        ("config", ["config.json", "generation_config.json"]),
        ("tokenizer", NEEDED.keys() - {"generation_config.json", WEIGHTS}),
    ],
)
def test_only_the_needed_files_are_downloaded(client, parts, files):
    assert contents(client.fetch(parts=parts)) == {file: NEEDED[file] for file in files}


@pytest.mark.parametrize(
    "names",
    [
        ["vocab.json", "merges.txt", "pytorch_model.bin"],
        ["vocab.txt", "model.safetensors.index.json", "a.safetensors", "b.safetensors"],
        ["vocab.txt", "pytorch_model.bin.index.json", "a.bin", "b.bin"],
    ],
)
def test_older_and_sharded_layouts_are_found(hub, client, names):
    index = json.dumps({"weight_map": {"x": names[-2], "y": names[-1]}}).encode()
    files = {name: index if "index" in name else name.encode() for name in ["config.json", *names]}
    hub.push(files)
    assert contents(client.fetch()) == files


def test_an_empty_file_and_a_tokenizer_without_a_config_are_fetched(hub, client):
    files = {"vocab.json": b"{}", "merges.txt": b""}
    hub.push(files)
    assert contents(client.fetch(parts="tokenizer")) == files


def test_huggingface_hub_uses_what_we_stored(hub, client):
    folder = client.fetch()
    hub.requests.clear()
    for options in ({"local_files_only": True}, {"endpoint": hub.front.url}):
        path = hf_hub_download(MODEL, WEIGHTS, cache_dir=client.cache, token=False, **options)
        assert Path(path) == folder / WEIGHTS
    assert not hub.transfers()
    scan = scan_cache_dir(client.cache)
    assert not scan.warnings
    assert [(repo.repo_id, set(repo.refs)) for repo in scan.repos] == [(MODEL, {"main"})]


def test_we_use_what_huggingface_hub_stored(hub, client):
    for file in NEEDED:
        hf_hub_download(MODEL, file, cache_dir=client.cache, token=False, endpoint=hub.front.url)
    hub.requests.clear()
    assert contents(client.fetch(HF_HUB_OFFLINE="1")) == NEEDED
    assert not hub.requests
    assert contents(client.fetch()) == NEEDED
    assert not hub.transfers()


def test_a_cached_model_costs_one_request_and_a_pinned_one_none(hub, client):
    client.fetch()
    hub.requests.clear()
    client.fetch(revision=hub.refs["main"])
    client.fetch()
    assert [request.method for request in hub.requests] == ["HEAD"]


def test_an_update_downloads_only_what_changed(hub, client):
    client.fetch()
    hub.requests.clear()
    commit = hub.push(NEEDED | {"config.json": b"new"})
    assert client.fetch().name == commit
    assert [request.file for request in hub.transfers()] == ["config.json"]
    assert client.fetch(HF_HUB_OFFLINE="YES").name == commit


def test_a_revision_may_have_slashes(hub, client):
    commit = hub.push(NEEDED, branch="refs/pr/1")
    assert client.fetch(revision="refs/pr/1").name == commit
    assert client.fetch(revision="refs/pr/1", HF_HUB_OFFLINE="1").name == commit


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"XDG_CACHE_HOME": "x"}, "x/huggingface/hub"),
        ({"XDG_CACHE_HOME": "x", "HF_HOME": "~/h"}, "h/hub"),
        ({"HF_HOME": "h", "HF_HUB_CACHE": "c"}, "c"),
    ],
)
def test_variables_move_the_cache(client, variables, cache):
    assert (client.home / client.fetch(**variables)).parents[2] == client.home / cache


def test_processes_that_share_a_cache_download_each_file_once(hub, client):
    hub.faults[WEIGHTS] = ["slow"]
    with ThreadPoolExecutor(4) as pool:
        folders = set(pool.map(lambda _: client.fetch(), range(4)))
    assert [contents(folder) for folder in folders] == [NEEDED]
    assert sorted(request.file for request in hub.transfers()) == sorted(NEEDED)


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_follows_redirects_within_the_hub_only(hub, client, in_file):
    client.cache.mkdir(parents=True)
    (client.cache.parent / "token").write_text("from-file\n")
    client.fetch(OLD_NAME, **({} if in_file else {"HF_TOKEN": "from-variable"}))
    seen = {(request.server, request.headers.get("Authorization")) for request in hub.requests}
    token = "from-file" if in_file else "from-variable"
    assert seen == {("hub", f"Bearer {token}"), ("storage", None)}


@pytest.mark.parametrize("role", ["storage", "another port"])
def test_the_token_skips_a_stranger_in_a_chain_of_redirects(hub, client, role):
    stranger = Server(hub, role, None)
    hub.detours = [stranger.url, stranger.url, hub.front.url]
    try:
        assert contents(client.fetch(HF_TOKEN="secret")) == NEEDED
    finally:
        stranger.close()
    seen = [(request.server, "secret" in str(request)) for request in hub.requests[:4]]
    assert seen == [("hub", True), (role, False), (role, False), ("hub", True)]


def test_endless_redirects_are_given_up(hub, client):
    hub.detours = [hub.front.url] * 100
    assert "too many redirects" in client.refusal()
    assert len(hub.requests) == 11


def test_a_redirect_cannot_lead_to_a_local_file(hub, client):
    hub.detours = [client.home.as_uri()]
    assert 'Protocol "file"' in client.refusal()


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (["cut", "cut"], [None, "bytes=200000-", "bytes=300000-"]),
        (["stall"], [None, "bytes=200000-"]),
        (["cut", "ignore_range"], [None, "bytes=200000-"]),
        (["corrupt"], [None, None]),
        (["hang_up"], [None, None]),
        (["cut", "429", "503"], [None, *["bytes=200000-"] * 3]),
    ],
)
def test_a_broken_transfer_is_repaired(hub, client, faults, expected):
    hub.faults[WEIGHTS] = faults
    assert contents(client.fetch(HF_HUB_DOWNLOAD_TIMEOUT="1")) == NEEDED
    assert ranges(hub) == expected


@pytest.mark.parametrize(
    ("partial", "expected"),
    [
        (NEEDED[WEIGHTS][:1000], ["bytes=1000-"]),
        (NEEDED[WEIGHTS], []),
        (NEEDED[WEIGHTS] + b"more", [None]),
        (b"damaged", ["bytes=7-", None]),
    ],
    ids=["start", "whole", "too long", "damaged"],
)
def test_an_earlier_runs_download_is_resumed(hub, client, partial, expected):
    client.leave_partial(partial)
    assert contents(client.fetch()) == NEEDED
    assert ranges(hub) == expected


@pytest.mark.parametrize(
    ("faults", "message"),
    [
        (["cut", *["429"] * 5], "keeps breaking off (HTTP 429); the same command resumes it"),
        (["cut", "401"], "does not offer it (HTTP 401)"),
        (["404"], "does not offer it (HTTP 404)"),
        (["overlong"], "than the 400000 bytes it announced"),
    ],
)
def test_a_failed_transfer_leaves_no_weights_and_the_next_run_succeeds(
    hub, client, faults, message
):
    hub.faults[WEIGHTS] = list(faults)
    assert message in client.refusal()
    assert not list(client.cache.glob(f"*/snapshots/*/{WEIGHTS}"))
    assert contents(client.fetch()) == NEEDED
    assert ranges(hub)[-1] == ("bytes=200000-" if "cut" in faults else None)


@pytest.mark.parametrize("file", [WEIGHTS, "tokenizer.json"])
def test_a_file_with_a_wrong_checksum_is_never_kept(hub, client, file):
    hub.faults[file] = ["corrupt", "corrupt"]
    assert f"{file} arrived twice with a wrong checksum" in client.refusal()
    assert not list(client.cache.glob(f"*/blobs/{etag_of(file, NEEDED[file])}*"))


def test_a_busy_hub_is_asked_again_with_plain_log_lines_and_heartbeats(hub, client):
    hub.errors = [(429, ""), (503, "")]
    result = client.run()
    assert result.returncode == 0
    assert "HTTP 429; trying again" in result.stderr
    assert f"downloading {MODEL}/{WEIGHTS} (400.0 kB)\n" in result.stderr
    assert int(result.stdout.splitlines()[1]) > 0


def test_the_hub_is_left_alone_for_as_long_as_it_asks(hub, client):
    hub.errors, hub.retry_after = [(429, "")], 1
    start = time.monotonic()
    assert "HTTP 429; trying again in 1.0 s" in client.run().stderr
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize("closed", [False, True])
def test_the_cache_stands_in_for_an_unreachable_hub(hub, client, closed):
    folder = client.fetch()
    hub.errors = [(503, "")]
    if closed:
        hub.close()
    result = client.run()
    assert result.stdout.startswith(f"{folder}\n")
    assert "using the cached acme/tiny" in result.stderr


def test_a_failed_update_leaves_the_older_model_in_use(hub, client):
    folder = client.fetch()
    hub.push(NEEDED | {WEIGHTS: b"new"})
    hub.faults[WEIGHTS] = ["corrupt", "corrupt"]
    assert client.fetch() == folder
    assert client.fetch(HF_HUB_OFFLINE="1") == folder


@pytest.mark.parametrize(
    ("options", "errors", "message"),
    [
        ({"name": "acme/tinny"}, [], "check the spelling, or if it is private, set HF_TOKEN"),
        ({"name": "acme/tinny", "HF_TOKEN": "t"}, [], "check that your HF_TOKEN"),
        ({}, [(403, "GatedRepo")], "it is gated; accept its terms"),
        ({}, [(404, "")], "no such model"),
        ({}, [(429, "")] * 5, "limiting requests (HTTP 429); try again later, or set HF_TOKEN"),
        ({}, [(500, "")] * 5, "cannot be reached (HTTP 500)"),
        ({"revision": "v9"}, [], "no revision 'v9'; check model_revision"),
        ({"revision": "../main"}, [], "model_revision must be"),
        ({"HF_HUB_OFFLINE": "1"}, [], "HF_HUB_OFFLINE is set"),
        ({"name": "./missing"}, [], "model_name_or_path: cannot open ./missing"),
        ({"name": "runs/a/b"}, [], "not a Hub name"),
    ],
)
def test_failures_say_what_to_do(hub, client, options, errors, message):
    hub.errors = list(errors)
    assert message in client.refusal(**options)
    assert not client.cache.exists()


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "it has no model.safetensors or pytorch_model.bin"),
        ({"model.safetensors.index.json": b'{"weight_map": {"x": "a.bin"}}'}, "it has no a.bin"),
        ({"model.safetensors.index.json": b'{"weight_map": {"x": "../a"}}'}, "in the same folder"),
    ],
)
def test_missing_weights_are_named(hub, client, files, message):
    hub.push({"config.json": b"{}"} | files)
    assert message in client.refusal(parts="weights")


def test_an_etag_cannot_lead_out_of_the_cache(hub, client):
    hub.etags["config.json"] = "../../outside"
    assert "does not answer like a Hub" in client.refusal()


def test_local_paths_need_no_hub(hub, client):
    (client.home / MODEL).mkdir(parents=True)
    (client.home / "small.json").write_text("{}")
    assert client.fetch(MODEL) == Path(MODEL)
    assert client.fetch("small.json", parts="config") == Path("small.json")
    assert "give the folder that holds it" in client.refusal("small.json")
    assert "cannot open large.json" in client.refusal("large.json", parts="config")
    assert not hub.requests


@pytest.mark.parametrize("exempt", [False, True])
def test_the_proxy_variables_are_honoured(hub, client, exempt):
    client.fetch(parts="config", http_proxy=hub.front.url, no_proxy="127.0.0.1" if exempt else "")
    # A request to a proxy names the whole URL.
    assert {request.target.startswith("http://") for request in hub.requests} == {not exempt}


def test_the_certificate_variables_are_honoured(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "trusted" / "hub.pem"
    certificate.parent.mkdir()
    openssl = [ROOT / "launch" / "env.sh", "openssl"]
    hosts = "subjectAltName=IP:127.0.0.1,IP:127.0.0.2"
    create = f"req -x509 -newkey ed25519 -nodes -subj /CN=mock -addext {hosts}"
    subprocess.run([*openssl, *create.split(), "-keyout", key, "-out", certificate], check=True)
    subprocess.run([*openssl, "rehash", certificate.parent], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    hub = MockHub(tls)
    hub.push(NEEDED)
    client = Client(hub, tmp_path)
    try:
        assert "SSL_CERT_FILE names the certificates" in client.refusal()
        files = ["SSL_CERT_FILE", "CURL_CA_BUNDLE", "REQUESTS_CA_BUNDLE"]
        trusted = dict.fromkeys(files, certificate) | {"SSL_CERT_DIR": certificate.parent}
        for name, path in trusted.items():
            assert contents(client.fetch(**{name: str(path)})) == NEEDED
            shutil.rmtree(client.cache)
    finally:
        hub.close()


@pytest.mark.hub
def test_a_real_model_downloads_for_huggingface_hub(tmp_path):
    name = "distilbert/distilgpt2"
    command = [BUILD / "hub_probe", "fetch", name, ALL_PARTS]
    environment = os.environ | {"HF_HUB_CACHE": str(tmp_path)}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    weights = Path(hf_hub_download(name, WEIGHTS, cache_dir=tmp_path, local_files_only=True))
    assert weights.parent == Path(result.stdout.splitlines()[0])
    assert weights.resolve().name == etag_of(WEIGHTS, weights.read_bytes())
    weights.resolve().unlink()
