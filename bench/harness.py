"""What the benchmarks share: a home for zmcp, and plain clients for it."""

import http.client
import json
import os
import shutil
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

BENCH = Path(__file__).resolve().parent
BUILT = BENCH.parent / "target/release"
ZMCP = str(BUILT / "zmcp")
LATEST = "2026-07-28"
META = {
    "io.modelcontextprotocol/protocolVersion": LATEST,
    "io.modelcontextprotocol/clientCapabilities": {},
}

Json = dict[str, Any]


@contextmanager
def home(*plugins: str) -> Iterator[Path]:
    """A new home with these plugins, which every zmcp that is started meanwhile uses."""
    with tempfile.TemporaryDirectory() as folder:
        for name in ("plugins", "prompts", "resources"):
            Path(folder, name).mkdir()
        for plugin in plugins:
            shutil.copy(BUILT / f"lib{plugin}.so", Path(folder, "plugins"))
        os.environ.update(
            ZMCP_HOME=folder, XDG_CACHE_HOME=f"{folder}/.cache", XDG_DATA_HOME=f"{folder}/.data"
        )
        yield Path(folder)


def request(method: str, **params: Any) -> bytes:
    message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"_meta": META, **params}}
    return json.dumps(message).encode()


class Stdio:
    """A zmcp over stdio, until the `with` block ends."""

    def __init__(self, *wrapper: str) -> None:
        pipe = subprocess.PIPE
        self.process = subprocess.Popen(
            [*wrapper, ZMCP], stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.process.communicate()

    def exchange(self, *chunks: bytes) -> Json:
        assert self.process.stdin and self.process.stdout
        self.process.stdin.writelines([*chunks, b"\n"])
        self.process.stdin.flush()
        reply: Json = json.loads(self.process.stdout.readline())
        return reply

    def result(self, method: str, **params: Any) -> Json:
        result: Json = self.exchange(request(method, **params))["result"]
        return result


@contextmanager
def http_server(command: list[str]) -> Iterator[tuple[int, int]]:
    """Runs the command with a free port as its last argument, and gives the port and its pid."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*command, str(port)], stderr=subprocess.DEVNULL) as server:
        try:
            while socket.socket().connect_ex(("127.0.0.1", port)) != 0:
                assert server.poll() is None, f"{command} has ended"
                time.sleep(0.02)
            yield port, server.pid
        finally:
            server.kill()


def post(port: int, body: bytes, headers: dict[str, str]) -> http.client.HTTPResponse:
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=60)
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    connection.request("POST", "/mcp", body, usual | headers)
    return connection.getresponse()


def milliseconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return (time.perf_counter() - started) * 1000


def mebibytes(pid: int, key: str) -> float:
    """One of the figures in /proc/PID/status, such as VmHWM."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) / 1024


def print_table(head: list[str], rows: list[list[str]]) -> None:
    for row in [head, ["---"] * len(head), *rows]:
        print(f"| {' | '.join(row)} |")
