"""Fetching models, against a mock Hub and against huggingface_hub."""

import errno
import json
import os
import random
import shutil
import signal
import ssl
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download, scan_cache_dir
from huggingface_hub.utils import parse_ratelimit_headers

from hub.mock_hub import MODEL, OLD_NAME, MockHub, Server, etag_of
from support.checkout import wait_until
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
UNNEEDED = {"pytorch_model.bin": b"bin", "vocab.json": b"[]", "merges.txt": b"", "README.md": b"#"}


class Client:
    """Runs the probe with its own home folder and no variable but those given."""

    def __init__(self, hub, home):
        self.home, self.cache = home, home / ".cache" / "huggingface" / "hub"
        self.blobs = self.cache / "models--acme--tiny" / "blobs"
        self.variables = {"HOME": str(home), "HF_ENDPOINT": hub.front.url}

    def start(
        self, name=MODEL, parts=ALL_PARTS, revision="main", token="", cache_dir="", **variables
    ):
        command = [BUILD / "hub_probe", "fetch", name, parts, revision, token, cache_dir]
        environment, pipe = self.variables | variables, subprocess.PIPE
        return subprocess.Popen(
            command, env=environment, cwd=self.home, stdout=pipe, stderr=pipe, text=True
        )

    def run(self, *arguments, **options):
        with self.start(*arguments, **options) as process:
            try:
                output = process.communicate(timeout=60)
            finally:
                process.kill()
        return subprocess.CompletedProcess(process.args, process.returncode, *output)

    def fetch(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 0, result.stderr
        return Path(result.stdout.splitlines()[0])

    def error_of(self, *arguments, **options):
        result = self.run(*arguments, **options)
        assert result.returncode == 2, result.stderr
        return result.stderr.splitlines()[-1]

    def litter(self):
        return [file for file in self.blobs.iterdir() if file.suffix]

    def wait_for_half_of_the_weights(self):
        half = len(NEEDED[WEIGHTS]) // 2
        pattern = f"{etag_of(WEIGHTS, NEEDED[WEIGHTS])}*.incomplete"
        wait_until(lambda: any(file.stat().st_size == half for file in self.blobs.glob(pattern)))

    def leave_partial(self, content):
        self.blobs.mkdir(parents=True)
        (self.blobs / f"{etag_of(WEIGHTS, NEEDED[WEIGHTS])}.incomplete").write_bytes(content)


@pytest.fixture
def hub():
    mock = MockHub()
    mock.push(NEEDED | UNNEEDED)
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
        ["spiece.model", "pytorch_model.bin"],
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


@pytest.mark.parametrize("name", ["tokenizer.model", "sentencepiece.bpe.model", "spiece.model"])
def test_a_sentencepiece_model_comes_with_the_tokenizer_but_is_not_needed(hub, client, name):
    files = NEEDED | {name: b"pieces"}
    hub.push(files)
    folder = client.fetch()
    assert contents(folder) == files
    (folder / name).resolve().unlink()
    (folder / name).unlink()
    assert contents(client.fetch(HF_HUB_OFFLINE="1")) == NEEDED
    # A cache that cannot be written, even by root.
    shutil.rmtree(client.cache / ".locks")
    (client.cache / ".locks").touch()
    assert contents(client.fetch()) == NEEDED


@pytest.mark.parametrize("weights", ["adapter_model.safetensors", "adapter_model.bin"])
@pytest.mark.parametrize(
    "beside", [[], ["tokenizer.json"], NEEDED], ids=["alone", "tokenizer", "model"]
)
def test_an_adapter_needs_no_other_part(hub, client, weights, beside):
    small = {"adapter_config.json": b"{  }"} | {file: NEEDED[file] for file in beside}
    files = small | {weights: b"lora"}
    small.pop(WEIGHTS, None)
    hub.push(files)
    assert contents(client.fetch(parts="config")) == small
    assert "lacks its adapter_model.safetensors" in client.error_of(HF_HUB_OFFLINE="1")
    assert contents(client.fetch(parts="weights")) == files
    assert contents(client.fetch(HF_HUB_OFFLINE="1")) == files


def test_cache_dir_gets_the_downloads_in_huggingface_hubs_layout(client):
    mine = client.home / "mine"
    folder = client.fetch(cache_dir=mine)
    assert not client.cache.exists()
    path = hf_hub_download(MODEL, WEIGHTS, cache_dir=mine, local_files_only=True)
    assert Path(path) == folder / WEIGHTS
    assert not scan_cache_dir(mine).warnings
    assert contents(client.fetch(cache_dir=mine, HF_HUB_OFFLINE="1")) == NEEDED


def test_with_cache_dir_the_usual_cache_is_still_read(hub, client):
    mine = client.home / "mine"
    usual = client.fetch()
    assert client.fetch(cache_dir=mine, HF_HUB_OFFLINE="1") == usual
    hub.requests.clear()
    updated = NEEDED | {"config.json": b"new"}
    hub.push(updated)
    client.fetch(parts="config", cache_dir=mine)
    # The usual cache's weights belong to another commit than that config.
    assert f"{mine} and {client.cache} lacks" in client.error_of(cache_dir=mine, HF_HUB_OFFLINE="1")
    assert contents(client.fetch(cache_dir=mine)) == updated
    assert [request.file for request in hub.transfers()] == ["config.json"]
    assert contents(client.fetch(HF_HUB_OFFLINE="1")) == NEEDED


def test_a_given_token_replaces_the_environments_and_is_never_shown_or_stored(hub, client):
    tokens = {"token": "given-secret", "HF_TOKEN": "other"}
    fetched, refused = client.run(OLD_NAME, **tokens), client.run("acme/private", **tokens)
    seen = {(request.server, request.headers.get("Authorization")) for request in hub.requests}
    assert seen == {("hub", "Bearer given-secret"), ("storage", None)}
    assert fetched.returncode == 0 and "check that your --token may read it" in refused.stderr
    assert "secret" not in fetched.stderr + refused.stderr
    assert not any(b"secret" in f.read_bytes() for f in client.home.rglob("*") if f.is_file())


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


def broken_flock(error=0):
    """With no error, flock succeeds for everybody, as a node-local one does for several hosts."""
    return {"LD_PRELOAD": str(BUILD / "libflock_shim.so"), "FLOCK_ERRNO": str(error)}


@pytest.mark.parametrize(
    "locks",
    [{}, *map(broken_flock, [0, errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])],
    ids=["flock", "node-local", "ENOSYS", "ENOLCK", "EOPNOTSUPP"],
)
def test_processes_that_share_a_cache_download_each_file_once(hub, client, locks):
    hub.faults[WEIGHTS] = ["slow"]
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: client.run(**locks), range(4)))
    for result in results:
        assert result.returncode == 0, result.stderr
        assert "[warning]" not in result.stderr and "LD_PRELOAD" not in result.stderr
        assert contents(Path(result.stdout.splitlines()[0])) == NEEDED
    assert sorted(request.file for request in hub.transfers()) == sorted(NEEDED)
    assert not client.litter() and not scan_cache_dir(client.cache).warnings


def test_a_killed_download_is_resumed_without_flock(hub, client):
    hub.faults[WEIGHTS] = ["stall"]
    with client.start(**broken_flock(errno.ENOSYS)) as killed:
        client.wait_for_half_of_the_weights()
        killed.kill()
    assert contents(client.fetch(**broken_flock(errno.ENOSYS))) == NEEDED
    assert ranges(hub) == [None, "bytes=200000-"]
    assert not client.litter()


def test_a_frozen_download_is_taken_over_and_does_no_harm_when_it_wakes(hub, client):
    hub.faults[WEIGHTS] = ["pause"]
    with client.start(**broken_flock()) as frozen:
        client.wait_for_half_of_the_weights()
        frozen.send_signal(signal.SIGSTOP)
        try:
            folder = client.fetch(**broken_flock())
        finally:
            hub.resume.set()
            frozen.send_signal(signal.SIGCONT)
        assert frozen.wait(timeout=60) == 0, frozen.stderr.read()
    assert contents(folder) == NEEDED
    assert ranges(hub) == [None, "bytes=200000-"]
    assert not client.litter()


def test_downloads_that_nobody_will_resume_are_removed(client):
    done = (client.fetch() / WEIGHTS).resolve().name
    kept = ["recent.lockstep-1.incomplete", f"{done}.0123abcd.incomplete"]  # huggingface_hub's.
    old = ["old.lockstep-1.incomplete", "old.lease"]
    for name in [*kept, *old, f"{done}.lockstep-1.incomplete", f"{done}.incomplete"]:
        (client.blobs / name).touch()
    for name in old:
        os.utime(client.blobs / name, (0, time.time() - 8 * 24 * 3600))
    client.fetch()
    assert {file.name for file in client.litter()} == set(kept)


@pytest.mark.parametrize("in_file", [False, True])
def test_the_token_follows_redirects_within_the_hub_only(hub, client, in_file):
    client.cache.mkdir(parents=True)
    (client.cache.parent / "token").write_text("from-file\n")
    client.fetch(OLD_NAME, **({} if in_file else {"HF_TOKEN": "from-variable"}))
    seen = {(request.server, request.headers.get("Authorization")) for request in hub.requests}
    token = "from-file" if in_file else "from-variable"
    assert seen == {("hub", f"Bearer {token}"), ("storage", None)}


@pytest.mark.parametrize("role", ["storage", "another port"])
def test_the_token_is_not_sent_to_another_origin_in_a_chain_of_redirects(hub, client, role):
    other = Server(hub, role, None)
    hub.redirects = [other.url, other.url, hub.front.url]
    try:
        assert contents(client.fetch(HF_TOKEN="secret")) == NEEDED
    finally:
        other.close()
    seen = [(request.server, "secret" in str(request)) for request in hub.requests[:4]]
    assert seen == [("hub", True), (role, False), (role, False), ("hub", True)]


def test_a_redirect_loop_fails(hub, client):
    hub.redirects = [hub.front.url] * 100
    assert "too many redirects" in client.error_of()
    assert len(hub.requests) == 11


def test_a_redirect_cannot_lead_to_a_local_file(hub, client):
    hub.redirects = [client.home.as_uri()]
    assert 'Protocol "file"' in client.error_of()


@pytest.mark.parametrize(
    ("faults", "expected"),
    [
        (["truncate", "truncate"], [None, "bytes=200000-", "bytes=300000-"]),
        (["stall"], [None, "bytes=200000-"]),
        (["truncate", "ignore_range"], [None, "bytes=200000-"]),
        (["corrupt"], [None, None]),
        (["hang_up"], [None, None]),
        (["truncate", "429", "503"], [None, *["bytes=200000-"] * 3]),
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
        (["truncate", *["429"] * 5], "keeps failing (HTTP 429); rerun the command to resume it"),
        (["truncate", "401"], "not found or not accessible on {hub} (HTTP 401)"),
        (["404"], "not found or not accessible on {hub} (HTTP 404)"),
        (["overlong"], "than the 400000 bytes it announced"),
    ],
)
def test_a_failed_transfer_leaves_no_weights_and_the_next_run_succeeds(
    hub, client, faults, message
):
    hub.faults[WEIGHTS] = list(faults)
    assert message.format(hub=hub.front.url) in client.error_of()
    assert not list(client.cache.glob(f"*/snapshots/*/{WEIGHTS}"))
    assert contents(client.fetch()) == NEEDED
    assert ranges(hub)[-1] == ("bytes=200000-" if "truncate" in faults else None)


@pytest.mark.parametrize("file", [WEIGHTS, "tokenizer.json"])
def test_a_file_with_a_wrong_checksum_is_never_kept(hub, client, file):
    hub.faults[file] = ["corrupt", "corrupt"]
    assert f"{file} arrived twice with a wrong checksum" in client.error_of()
    assert not list(client.cache.glob(f"*/blobs/{etag_of(file, NEEDED[file])}*"))


def test_a_busy_hub_is_retried_with_plain_log_lines_and_heartbeats(hub, client):
    hub.errors = [(429, ""), (503, "")]
    result = client.run()
    assert result.returncode == 0
    assert "HTTP 429; trying again" in result.stderr
    assert f"downloading {MODEL}/{WEIGHTS} (400.0 kB)\n" in result.stderr
    assert int(result.stdout.splitlines()[1]) > 0


def test_the_retry_after_header_is_honoured(hub, client):
    hub.errors, hub.error_headers = [(429, "")], {"Retry-After": "1"}
    start = time.monotonic()
    assert "HTTP 429; trying again in 1.0 s" in client.run().stderr
    assert time.monotonic() - start >= 1


@pytest.mark.parametrize("limit", ['"resolvers";r=0;t=1', '"api"; r=0; t=0', '"api";r=5;t=200'])
def test_a_rate_limit_is_waited_out_with_heartbeats(hub, client, limit):
    hub.errors, hub.error_headers = [(429, "")], {"RateLimit": limit, "Retry-After": "0"}
    reference = parse_ratelimit_headers(hub.error_headers)
    # huggingface_hub's http_backoff adds a second too.
    seconds = reference.reset_in_seconds + 1 if reference.remaining == 0 else 0
    start = time.monotonic()
    result = client.run(parts="config")
    assert time.monotonic() - start >= seconds
    assert f"HTTP 429; trying again in {seconds}.0 s" in result.stderr
    assert int(result.stdout.splitlines()[1]) >= 8 * seconds


@pytest.mark.parametrize("closed", [False, True])
def test_the_cache_is_used_when_the_hub_is_unreachable(hub, client, closed):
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
        ({}, [(404, "")] * 2, "no such model"),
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
    assert message in client.error_of(**options)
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
    assert message in client.error_of(parts="weights")


def test_an_etag_cannot_lead_out_of_the_cache(hub, client):
    hub.etags["config.json"] = "../../outside"
    assert "did not respond like a Hugging Face Hub" in client.error_of()


def test_local_paths_need_no_hub(hub, client):
    (client.home / MODEL).mkdir(parents=True)
    (client.home / "small.json").write_text("{}")
    assert client.fetch(MODEL) == Path(MODEL)
    assert client.fetch("small.json", parts="config") == Path("small.json")
    assert "give the folder that holds it" in client.error_of("small.json")
    assert "cannot open large.json" in client.error_of("large.json", parts="config")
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
        assert "set SSL_CERT_FILE to the CA certificates" in client.error_of()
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
