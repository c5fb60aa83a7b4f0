"""Loopback servers for the tests and the benchmark: a real S3 server, a proxy that misbehaves, and a web server."""

import contextlib
import fcntl
import os
import random
import re
import select
import shutil
import socket
import socketserver
import struct
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import s3fs

TOOLS = Path(os.environ.get("ZARRPLAN_TOOLS", Path(__file__).resolve().parent.parent / ".tools"))
KEY, SECRET = "loopback-key", "loopback-secret"
# No client may fall back on the user's own settings, or on a cloud's metadata address.
ISOLATED = {
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": "us-east-1",
}
CREDENTIALS = ISOLATED | {"AWS_ACCESS_KEY_ID": KEY, "AWS_SECRET_ACCESS_KEY": SECRET}


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def s3_client(endpoint: str) -> Any:
    options = {"use_listings_cache": False, "skip_instance_cache": True, "client_kwargs": {"region_name": "us-east-1"}}
    return s3fs.S3FileSystem(key=KEY, secret=SECRET, endpoint_url=endpoint, **options)


@contextlib.contextmanager
def s3_server(folder: Path, *, md5: bool = True) -> Iterator[str]:
    """Runs MinIO, or else s3s-fs, on `folder`, and gives its endpoint.

    Without `md5`, MinIO spares itself that digest of each upload.
    """
    search, port = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}", free_port()
    if program := shutil.which("minio", path=search):
        addresses = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{free_port()}"]
        command = [program, "server", "--quiet", "--certs-dir", str(folder / "certs"), *addresses]
        command += [] if md5 else ["--no-compat"]
    elif program := shutil.which("s3s-fs", path=search):
        command = [program, "--host", "127.0.0.1", "--port", str(port), "--access-key", KEY, "--secret-key", SECRET]
    else:
        raise RuntimeError("no S3 server; run scripts/setup/s3")
    (folder / "data").mkdir(parents=True)
    settings = {"MINIO_ROOT_USER": KEY, "MINIO_ROOT_PASSWORD": SECRET, "MINIO_UPDATE": "off", "MINIO_BROWSER": "off"}
    settings["HOME"] = str(folder)
    with (
        open(folder / "log", "w") as log,
        subprocess.Popen([*command, folder / "data"], env=settings, stdout=log, stderr=log) as server,
    ):
        try:
            deadline = time.monotonic() + 60
            while not is_ready(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{program} did not start: {(folder / 'log').read_text()}")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def is_ready(port: int) -> bool:
    """MinIO listens, and answers 503, for a while before it works."""
    with contextlib.suppress(OSError), contextlib.closing(HTTPConnection("127.0.0.1", port, timeout=30)) as server:
        server.request("GET", "/minio/health/cluster")
        return server.getresponse().status != 503
    return False


@dataclass
class Proxy:
    """Passes HTTP/1.1 on to `upstream`, after `delay` seconds, and spoils a share `faults` of the requests.

    `requests` lists their first lines.
    """

    upstream: str
    delay: float = 0
    faults: float = 0
    requests: list[str] = field(default_factory=list)
    injected: Counter[str] = field(default_factory=Counter)
    dice: random.Random = field(default_factory=lambda: random.Random(1))

    FAULTS = ("503", "reset", "lost answer", "short body")

    @contextlib.contextmanager
    def running(self) -> Iterator[str]:
        """Gives the proxy's own address."""
        proxy = self

        class Handler(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                proxy._connection(self.request)

        class Server(socketserver.ThreadingTCPServer):
            request_queue_size = 256
            daemon_threads = True

        with Server(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.01,)).start()
            try:
                yield f"http://127.0.0.1:{server.server_address[1]}"
            finally:
                server.shutdown()

    def _connection(self, client: socket.socket) -> None:
        with (
            contextlib.suppress(ConnectionError, EOFError),
            client,
            socket.create_connection(("127.0.0.1", urlsplit(self.upstream).port)) as server,
            contextlib.closing(Relay()) as relay,
        ):
            for end in (client, server):
                # Otherwise each small body would wait 40 ms for the acknowledgement of its head.
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            # A server that closes an idle connection closes it for the client too.
            while server not in select.select([client, server], [], [])[0] and self._exchange(client, server, relay):
                pass

    def _exchange(self, client: socket.socket, server: socket.socket, relay: "Relay") -> bool:
        """One request and its answer. Returns whether the connection lives on."""
        head = read_until(client, b"\r\n\r\n")
        if b"expect: 100-continue" in head.lower():
            client.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.requests.append(head.partition(b"\r\n")[0].decode())
        fault = self.dice.choice(self.FAULTS) if self.dice.random() < self.faults else ""
        self.injected[fault] += 1
        time.sleep(self.delay)
        relay.message(head, client, None if fault in ("503", "reset") else server)
        if fault == "503":
            client.sendall(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
            return True
        if fault != "reset":
            while (answer := read_until(server, b"\r\n\r\n")).startswith(b"HTTP/1.1 100"):
                pass
            if fault != "lost answer":
                if head.startswith(b"HEAD"):
                    client.sendall(answer)
                else:
                    relay.message(answer, server, client, is_cut=bool(fault))
                return not fault and b"connection: close" not in answer.lower()
        client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return False


class Relay:
    """Moves bodies between sockets inside the kernel, so that the proxy takes little time from what it serves."""

    def __init__(self) -> None:
        self.outlet, self.inlet = os.pipe()
        with contextlib.suppress(PermissionError):
            fcntl.fcntl(self.inlet, fcntl.F_SETPIPE_SZ, 2**20)
        self.nowhere = os.open(os.devnull, os.O_WRONLY)

    def close(self) -> None:
        for descriptor in (self.outlet, self.inlet, self.nowhere):
            os.close(descriptor)

    def message(self, head: bytes, source: socket.socket, sink: socket.socket | None, is_cut: bool = False) -> None:
        """Passes on `head` and the body that follows it in `source`, or only the start of the body."""
        send = sink.sendall if sink else len
        send(head)
        if length := re.search(rb"(?im)^content-length: *(\d+)", head):
            self._move(int(length[1]) // (1 + is_cut), source, sink)
        size = int(b"transfer-encoding: chunked" in head.lower() and not is_cut)
        while size:
            send(line := read_until(source, b"\r\n"))
            size = int(line.partition(b";")[0], 16)
            self._move(size + 2, source, sink)

    def _move(self, count: int, source: socket.socket, sink: socket.socket | None) -> None:
        while count:
            if not (held := os.splice(source.fileno(), self.inlet, count)):
                raise EOFError
            count -= held
            while held:
                held -= os.splice(self.outlet, sink.fileno() if sink else self.nowhere, held)


def read_until(source: socket.socket, end: bytes) -> bytes:
    """Reads up to and including `end`, and no further."""
    text = b""
    while not text.endswith(end):
        if not (ahead := source.recv(4096, socket.MSG_PEEK)):
            raise EOFError
        before, found, _ = (text + ahead).partition(end)
        text += source.recv(len(before + found) - len(text))
    return text


@contextlib.contextmanager
def web_server(folder: Path, *, ranges: bool = True, query: str = "") -> Iterator[tuple[str, list[str]]]:
    """Serves the files in `folder` to requests that carry `query`. Gives its address and the headers it has seen."""
    seen: list[str] = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_GET(self) -> None:
            seen.append(f"{self.path}\n{self.headers}")
            url = urlsplit(self.path)
            path = folder / unquote(url.path).lstrip("/")
            status = 403 if query and url.query != query else 200 if path.is_file() else 404
            body = path.read_bytes() if status == 200 else b""
            asked = re.fullmatch(r"bytes=(\d+)-(\d+)", self.headers["Range"] or "") if ranges and body else None
            self.send_response(206 if asked else status)
            if asked:
                first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
                self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
                body = body[first : last + 1]
            self.send_header("Content-Length", str(len(body)))
            self.send_header("Last-Modified", self.date_time_string(0))
            self.send_header("ETag", '"1"')
            self.end_headers()
            self.wfile.write(body)

        def handle(self) -> None:
            with contextlib.suppress(ConnectionError):
                super().handle()

        def log_message(self, format: str, *args: Any) -> None:
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 64

    with Server(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", seen
        finally:
            server.shutdown()
