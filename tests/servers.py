"""Loopback servers for the tests and the benchmark: a real S3 server, a proxy that misbehaves, and a web server."""

import asyncio
import contextlib
import os
import random
import re
import shutil
import socket
import struct
import subprocess
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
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
def s3_server(folder: Path) -> Iterator[str]:
    """Runs MinIO, or else s3s-fs, on `folder`, and gives its endpoint."""
    search, port = f"{TOOLS / 'bin'}{os.pathsep}{os.environ['PATH']}", free_port()
    if program := shutil.which("minio", path=search):
        addresses = ["--address", f"127.0.0.1:{port}", "--console-address", f"127.0.0.1:{free_port()}"]
        command = [program, "server", "--quiet", "--certs-dir", str(folder / "certs"), *addresses]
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
            while not is_listening(port):
                if server.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{program} did not start: {(folder / 'log').read_text()}")
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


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
        stop = threading.Event()

        async def serve(listener: socket.socket) -> None:
            await asyncio.start_server(self._connection, sock=listener, limit=2**20, backlog=256)
            await asyncio.to_thread(stop.wait)

        with socket.create_server(("127.0.0.1", 0)) as listener:
            thread = threading.Thread(target=asyncio.run, args=(serve(listener),))
            thread.start()
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}"
            finally:
                stop.set()
                thread.join()

    async def _connection(self, client: asyncio.StreamReader, to_client: asyncio.StreamWriter) -> None:
        # Otherwise each small answer would wait 40 ms for the acknowledgement of its head.
        to_client.get_extra_info("socket").setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        server, to_server = await asyncio.open_connection("127.0.0.1", urlsplit(self.upstream).port, limit=2**20)
        try:
            while await self._exchange(client, to_client, server, to_server):
                pass
        except (asyncio.IncompleteReadError, asyncio.CancelledError, ConnectionError):
            pass
        finally:
            to_server.close()
            to_client.close()

    async def _exchange(
        self,
        client: asyncio.StreamReader,
        to_client: asyncio.StreamWriter,
        server: asyncio.StreamReader,
        to_server: asyncio.StreamWriter,
    ) -> bool:
        """One request and its answer. Returns whether the connection lives on."""
        head = await client.readuntil(b"\r\n\r\n")
        if b"expect: 100-continue" in head.lower():
            to_client.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await read_body(head, client)
        self.requests.append(head.partition(b"\r\n")[0].decode())
        fault = self.dice.choice(self.FAULTS) if self.dice.random() < self.faults else ""
        self.injected[fault] += 1
        await asyncio.sleep(self.delay)
        if fault == "503":
            to_client.write(b"HTTP/1.1 503 Slow Down\r\nContent-Length: 0\r\n\r\n")
            return True
        if fault != "reset":
            to_server.write(head)
            to_server.write(body)
            while (answer := await server.readuntil(b"\r\n\r\n")).startswith(b"HTTP/1.1 100"):
                pass
            body = b"" if head.startswith(b"HEAD") else await read_body(answer, server)
            if fault != "lost answer":
                to_client.write(answer)
                to_client.write(body[: len(body) // 2] if fault else body)
                await to_client.drain()
                return not fault and b"connection: close" not in answer.lower()
        to_client.get_extra_info("socket").setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        return False


async def read_body(head: bytes, stream: asyncio.StreamReader) -> bytes:
    """The body that follows `head`, as it was sent."""
    if length := re.search(rb"(?im)^content-length: *(\d+)", head):
        return await stream.readexactly(int(length[1]))
    body, size = bytearray(), int(b"transfer-encoding: chunked" in head.lower())
    while size:
        line = await stream.readline()
        size = int(line.partition(b";")[0], 16)
        body += line + await stream.readexactly(size + 2)
    return bytes(body)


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
