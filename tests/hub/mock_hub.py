"""A Hugging Face Hub and its storage server on loopback, with fault injection."""

import hashlib
import json
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from ssl import SSLContext
from urllib.parse import parse_qs, unquote, urlsplit

MODEL = "acme/tiny"
OLD_NAME = "tiny"
# Entries in a page of a listing.
PAGE = 3


@dataclass
class Request:
    server: str
    method: str
    target: str
    file: str
    headers: dict[str, str]


def is_large(file: str) -> bool:
    return file.endswith((".safetensors", ".bin", ".parquet"))


def etag_of(file: str, content: bytes) -> str:
    if is_large(file):
        return hashlib.sha256(content).hexdigest()
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def tree_of(files: dict[str, bytes], folder: str, *, recursive: bool) -> list[dict[str, object]]:
    entries: dict[str, dict[str, object]] = {}
    for file, content in files.items():
        entries[file] = {"type": "file", "size": len(content), "oid": etag_of("", content)}
        if is_large(file):
            lfs = {"oid": etag_of(file, content), "size": len(content), "pointerSize": 130}
            entries[file]["lfs"] = lfs
        for parent in PurePosixPath(file).parents[:-1]:
            entries[str(parent)] = {"type": "directory", "size": 0, "oid": "0" * 40}
    prefix = f"{folder}/" if folder else ""
    return [
        entry | {"path": path}
        for path, entry in sorted(entries.items())
        if path.startswith(prefix) and (recursive or "/" not in path.removeprefix(prefix))
    ]


class Server(ThreadingHTTPServer):
    def __init__(self, hub: "MockHub", role: str, tls: SSLContext | None) -> None:
        host = "127.0.0.1" if role != "storage" else "127.0.0.2"
        super().__init__((host, 0), Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.hub, self.role = hub, role
        self.url = f"{'https' if tls else 'http'}://{host}:{self.server_port}"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()


class MockHub:
    """Serves one repository. Large files redirect to a second server, as on the real Hub."""

    def __init__(
        self, tls: SSLContext | None = None, repo: str = MODEL, old_name: str = OLD_NAME
    ) -> None:
        """A data set's two names start with `datasets/`."""
        self.repo, self.old_name = repo, old_name
        self.commits: dict[str, dict[str, bytes]] = {}
        self.refs: dict[str, str] = {}
        self.requests: list[Request] = []
        # The next requests get these statuses and error codes.
        self.errors: list[tuple[int, str]] = []
        self.error_headers = {"Retry-After": "0"}
        # The next requests are redirected to these servers, with the same path.
        self.redirects: list[str] = []
        # The next transfers of each file fail in these ways: truncate, stall, slow, corrupt,
        # ignore_range, hang_up, overlong, pause (halfway, until `resume` is set), or with a status.
        self.faults: dict[str, list[str]] = {}
        self.resume = threading.Event()
        self.etags: dict[str, str] = {}
        self.front, self.storage = Server(self, "hub", tls), Server(self, "storage", tls)

    def push(self, files: dict[str, bytes], branch: str = "main") -> str:
        commit = hashlib.sha1(str(len(self.commits)).encode()).hexdigest()
        self.commits[commit], self.refs[branch] = files, commit
        return commit

    def transfers(self, file: str | None = None) -> list[Request]:
        """The requests that were answered with a file's content."""
        return [
            request
            for request in self.requests
            if request.method == "GET"
            and file in (None, request.file)
            and is_large(request.file) == (request.server == "storage")
        ]

    def close(self) -> None:
        self.front.close()
        self.storage.close()


class Handler(BaseHTTPRequestHandler):
    server: Server

    def log_message(self, *_: object) -> None:
        pass

    def reply(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in ({"Content-Length": "0"} | headers).items():
            self.send_header(name, value)
        self.end_headers()

    def do_GET(self) -> None:
        hub, path = self.server.hub, urlsplit(self.path).path
        model, _, rest = path[1:].partition("/resolve/")
        revision, _, file = (unquote(part) for part in rest.partition("/"))
        hub.requests.append(
            Request(self.server.role, self.command, self.path, file, dict(self.headers))
        )
        commit = hub.refs.get(revision, revision)
        if hub.errors:
            status, code = hub.errors.pop(0)
            self.reply(status, {"X-Error-Code": code} | hub.error_headers)
        elif hub.redirects:
            self.reply(307, {"Location": hub.redirects.pop(0) + path})
        elif f"{path}/".removeprefix("/api").startswith(f"/{hub.old_name}/"):
            self.reply(307, {"Location": self.path.replace(hub.old_name, hub.repo, 1)})
        elif f"{path}/".startswith(f"/api/{hub.repo}/"):
            self.answer_api(*path.removeprefix(f"/api/{hub.repo}").split("/", 3)[1:])
        elif model != hub.repo:
            self.reply(401, {"X-Error-Code": "RepoNotFound"})
        elif commit not in hub.commits:
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
        elif file not in hub.commits[commit]:
            self.reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        else:
            self.serve(commit, file, path)

    do_HEAD = do_GET

    def answer_api(
        self, method: str = "revision", revision: str = "main", folder: str = ""
    ) -> None:
        hub, url = self.server.hub, urlsplit(self.path)
        commit = hub.refs.get(unquote(revision), revision)
        if commit not in hub.commits:
            self.reply(404, {"X-Error-Code": "RevisionNotFound"})
            return
        answer: object = {"id": hub.repo.removeprefix("datasets/"), "sha": commit}
        headers = {"Content-Type": "application/json"}
        query = {key: values[0] for key, values in parse_qs(url.query).items()}
        if method == "tree":
            recursive = query.get("recursive", "").lower() == "true"
            entries = tree_of(hub.commits[commit], unquote(folder), recursive=recursive)
            start = int(query.get("cursor", 0))
            answer = entries[start : start + PAGE]
            if not entries:
                self.reply(404, {"X-Error-Code": "EntryNotFound"})
                return
            if start + PAGE < len(entries):
                rest = f"{url.path}?recursive={recursive}&cursor={start + PAGE}"
                headers["Link"] = f'<{hub.front.url}{rest}>; rel="next"'
        body = json.dumps(answer).encode()
        self.reply(200, headers | {"Content-Length": str(len(body))})
        self.wfile.write(body)

    def serve(self, commit: str, file: str, path: str) -> None:
        hub = self.server.hub
        content = hub.commits[commit][file]
        etag = f'"{hub.etags.get(file, etag_of(file, content))}"'
        if self.server.role == "storage":
            self.transfer(file, content, {"ETag": '"storage-etag"'})
        elif is_large(file):
            linked = {"X-Linked-Etag": etag, "X-Linked-Size": str(len(content))}
            self.reply(302, {"Location": hub.storage.url + path, "X-Repo-Commit": commit} | linked)
        else:
            self.transfer(file, content, {"ETag": etag, "X-Repo-Commit": commit})

    def transfer(self, file: str, content: bytes, headers: dict[str, str]) -> None:
        faults = self.server.hub.faults.get(file) if self.command == "GET" else None
        fault = faults.pop(0) if faults else ""
        if fault.isdigit():
            self.reply(int(fault), {"Retry-After": "0"})
        if fault.isdigit() or fault == "hang_up":
            return
        wanted = "" if fault == "ignore_range" else self.headers.get("Range", "")
        start = int(wanted.removeprefix("bytes=").removesuffix("-") or 0)
        body = content[start:] + (b"more" if fault == "overlong" else b"")
        if start:
            headers["Content-Range"] = f"bytes {start}-{len(content) - 1}/{len(content)}"
        self.reply(206 if start else 200, headers | {"Content-Length": str(len(body))})
        if self.command == "HEAD":
            return
        if fault == "slow":
            time.sleep(0.3)
        if fault == "corrupt":
            body = bytes([body[0] ^ 1]) + body[1:]
        if fault == "pause":
            self.wfile.write(body[: len(body) // 2])
            self.server.hub.resume.wait(60)
            body = bytes(len(body) - len(body) // 2)  # Zeros, which must never reach the blob.
        self.wfile.write(body[: len(body) // 2] if fault in ("truncate", "stall") else body)
        if fault == "stall":
            self.rfile.read()  # Until the client hangs up.
