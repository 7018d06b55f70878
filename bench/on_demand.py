"""Times the start of five real servers, directly and through zmcp, and a call to one of them."""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

from harness import ZMCP, Json, home, milliseconds, print_table

ROUNDS = 9
CALLS = 300
NPM = ["filesystem", "memory", "everything"]
PYPI = ["git", "time"]

Server = subprocess.Popen[bytes]


def send(server: Server, method: str, **params: Any) -> None:
    message: Json = {"jsonrpc": "2.0", "method": method, "params": params}
    if not method.startswith("notifications/"):
        message["id"] = 1
    assert server.stdin
    server.stdin.write(json.dumps(message).encode() + b"\n")
    server.stdin.flush()


def receive(server: Server) -> Json:
    assert server.stdout
    result: Json = next(each["result"] for each in map(json.loads, server.stdout) if "id" in each)
    return result


@contextmanager
def listed(commands: list[list[str]]) -> Iterator[tuple[list[Server], float]]:
    """Starts the servers together. Gives them, and the time to their first lists."""
    pipe, started = subprocess.PIPE, time.perf_counter()
    with ExitStack() as stack:
        servers = [
            stack.enter_context(
                subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL)
            )
            for command in commands
        ]
        hello = {"capabilities": {}, "clientInfo": {"name": "bench", "version": "0"}}
        for server in servers:
            send(server, "initialize", protocolVersion="2025-11-25", **hello)
        for server in servers:
            receive(server)
            send(server, "notifications/initialized")
            send(server, "tools/list")
        assert all(receive(server)["tools"] for server in servers)
        yield servers, (time.perf_counter() - started) * 1000


def memory(pid: int) -> float:
    """The proportional set size of a process and its descendants, in MiB."""
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    own = next(int(line.split()[1]) for line in lines if line.startswith("Pss:")) / 1024
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return own + sum(memory(int(child)) for child in children.split())


def measure(commands: list[list[str]], folder: Path) -> list[float]:
    with listed(commands) as (servers, first_list):
        time.sleep(0.3)
        idle = sum(memory(server.pid) for server in servers)

        def read(name: str) -> None:
            arguments = {"path": str(folder / name)}
            send(servers[0], "tools/call", name="read_text_file", arguments=arguments)
            assert not receive(servers[0]).get("isError")

        first_call = milliseconds(lambda: read("small"))
        small = median(milliseconds(lambda: read("small")) for _ in range(CALLS))
        large = median(milliseconds(lambda: read("large")) for _ in range(10))
        return [first_list, idle, first_call, small, large]


with home() as root:
    notes = root / "notes"
    notes.mkdir()
    (notes / "small").write_text("a note")
    (notes / "large").write_text("a line of a note\n" * 60_000)
    sources = [f"npm:@modelcontextprotocol/server-{name}@2026.8.31" for name in NPM]
    sources += [f"pypi:mcp-server-{name}==2026.10.19" for name in PYPI]
    for source in sources:
        options = ["--read", str(notes), "--", str(notes)] if "filesystem" in source else []
        subprocess.run([ZMCP, "add", source, *options], check=True, capture_output=True)

    # Run directly, the servers use the same installations, so they too are spared npx and uvx.
    installed = root / ".data/zmcp/.environments/upstreams"
    programs = [f"{name}/*/files/node_modules/.bin/mcp-server-{name}" for name in NPM]
    programs += [f"{name}/*/files/bin/mcp-server-{name}" for name in PYPI]
    direct = [[str(next(installed.glob(pattern)))] for pattern in programs]
    direct[0].append(str(notes))
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

    setups = [direct, [[ZMCP]]]
    rounds = [[measure(commands, notes) for commands in setups] for _ in range(ROUNDS + 1)][1:]

NAMES = ["Start to first list, ms", "Memory until a call, MiB", "First call, ms"]
NAMES += ["A later call, ms", "A call that returns a file of 1 MB, ms"]
rows = [
    [name, *(f"{median(each[setup][row] for each in rounds):.4g}" for setup in range(2))]
    for row, name in enumerate(NAMES)
]
print_table(["Measure", "Directly", "Through zmcp"], rows)
