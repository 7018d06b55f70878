"""Gives zmcp input far over each limit while its memory is capped, and times each refusal."""

import json
import socket
from collections.abc import Callable

from harness import (
    LATEST,
    ZMCP,
    Stdio,
    home,
    http_server,
    mebibytes,
    milliseconds,
    post,
    print_table,
    request,
)

MIB = 1 << 20
CAPPED = ["prlimit", f"--data={256 * MIB}"]

rows: list[list[str]] = []


def refused(what: str, pid: int, expected: str, attempt: Callable[[], object]) -> None:
    def check() -> None:
        answer = str(attempt())
        assert expected in answer, answer[:500]

    rows.append([what, f"{milliseconds(check):,.1f}", f"{mebibytes(pid, 'VmHWM'):,.0f}"])


def raw_http(port: int, head: str) -> bytes:
    with socket.create_connection(("127.0.0.1", port)) as connection:
        connection.sendall(f"POST /mcp HTTP/1.1\r\nHost: localhost\r\n{head}\r\n\r\n".encode())
        return connection.recv(65536)


with home("hello") as folder:
    for name in ("resources/huge.txt", "prompts/huge.md"):
        with (folder / name).open("wb") as file:
            file.truncate(4096 * MIB)
    loop = "{% for n in range(99999) %}{{ a }}{% endfor %}"
    (folder / "prompts/loop.md").write_text(f"---\narguments:\n  - name: a\n---\n{loop}")

    with Stdio(*CAPPED) as server:
        pid, ask = server.process.pid, server.exchange
        server.result("tools/list")
        uri = (folder / "resources/huge.txt").resolve().as_uri()
        nested = request("tools/call", name="echo", arguments="X").replace(
            b'"X"', b"[" * MIB + b"]" * MIB
        )
        batch = json.dumps([0] * MIB).encode()
        refused(
            "A resource of 4 GiB",
            pid,
            "resource_size",
            lambda: ask(request("resources/read", uri=uri)),
        )
        refused(
            "A prompt file of 4 GiB",
            pid,
            "Unknown prompt",
            lambda: ask(request("prompts/get", name="huge")),
        )
        refused("JSON nested a million deep", pid, "128 levels", lambda: ask(nested))
        refused("A batch of a million", pid, "calls_in_flight", lambda: ask(batch))
        rendered = request("prompts/get", name="loop", arguments={"a": "x" * 100_000})
        refused("A prompt that renders to 10 GB", pid, "message_size", lambda: ask(rendered))
        refused("A line of 512 MiB on stdio", pid, "message_size", lambda: ask(*[b"x" * MIB] * 512))

    with http_server([*CAPPED, ZMCP, "--listen"]) as (port, pid):
        # The port opens before the folders have loaded, and that wait is not part of a refusal.
        listing = {"MCP-Protocol-Version": LATEST, "Mcp-Method": "tools/list"}
        assert post(port, request("tools/list"), listing).status == 200
        refused(
            "An HTTP body of 4 GiB",
            pid,
            "message_size",
            lambda: raw_http(port, f"Content-Length: {4096 * MIB}"),
        )
        refused(
            "HTTP headers of 128 KiB",
            pid,
            " 431 ",
            lambda: raw_http(port, "X: " + "x" * (128 << 10)),
        )
        listen = request("subscriptions/listen", notifications={})
        headers = {"MCP-Protocol-Version": LATEST, "Mcp-Method": "subscriptions/listen"}
        held = [post(port, listen, headers) for _ in range(2048)]
        refused("Stream 2,049", pid, "open_streams", lambda: post(port, listen, headers).read())
        idle = [socket.create_connection(("127.0.0.1", port)) for _ in range(2048)]
        refused("Connection 4,097", pid, "limits.connections", lambda: post(port, b"{}", {}).read())

print_table(["Input", "Refused in, ms", "Peak memory so far, MiB"], rows)
