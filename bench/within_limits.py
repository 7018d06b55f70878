"""Gives zmcp input just under each limit, with its default settings and its memory capped at 1 GiB.

It reports the time, the server's peak memory, and what it still holds ten seconds later.
"""

import json
import sys
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from harness import (
    BENCH,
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
CAPPED = ["prlimit", f"--data={1024 * MIB}"]
# It leaves room for the rest of the message.
NEARLY_A_MESSAGE = 16 * MIB - 1000

rows: list[list[str]] = []


def measure(what: str, pid: int, work: Callable[[], list[str]]) -> None:
    outcomes: Counter[str] = Counter()
    elapsed = milliseconds(lambda: outcomes.update(work()))
    peak = mebibytes(pid, "VmHWM")
    time.sleep(10)
    counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
    later = mebibytes(pid, "VmRSS")
    rows.append([what, counts, f"{elapsed:,.0f}", f"{peak:,.0f}", f"{later:,.0f}"])


def outcome_of(reply: bytes) -> str:
    """Looks only at the ends, since parsing a large reply would take longer than serving it."""
    is_good = b'"result"' in reply[:100] and b'"isError":true' not in reply[-300:]
    return "answered" if is_good else f"failed ({reply[:200]!r})"


def over_http(what: str, count: int, method: str, name: str, body: bytes) -> None:
    headers = {"MCP-Protocol-Version": LATEST, "Mcp-Method": method, "Mcp-Name": name}

    def send(port: int, _: int) -> str:
        response = post(port, body, headers)
        return "refused with 503" if response.status == 503 else outcome_of(response.read())

    with http_server([*CAPPED, ZMCP, "--listen"]) as (port, pid), ThreadPoolExecutor(count) as pool:
        measure(what, pid, lambda: list(pool.map(partial(send, port), range(count))))


def over_stdio(what: str, count: int, message: bytes, pause: float = 0) -> None:
    """The client sends all of its requests, and starts to read only after the pause."""
    with Stdio(*CAPPED) as server, ThreadPoolExecutor(1) as pool:
        stdin, stdout = server.process.stdin, server.process.stdout
        assert stdin and stdout
        server.result("tools/list")

        def send() -> None:
            stdin.writelines([message, b"\n"] * count)
            stdin.flush()

        def exchange() -> list[str]:
            pool.submit(send)
            time.sleep(pause)
            return [outcome_of(stdout.readline()) for _ in range(count)]

        measure(what, server.process.pid, exchange)


with home("hello") as folder:
    (folder / "resources/large.bin").write_bytes(bytes(10 * MIB))
    (folder / "prompts/large.md").write_text("x" * (MIB - 100) + "$ARGUMENTS")
    command = json.dumps([sys.executable, str(BENCH / "servers/large_results.py")])
    (folder / "zmcp.toml").write_text(f"[upstreams.large]\ncommand = {command}\nexpose = ['large']")
    uri = (folder / "resources/large.bin").resolve().as_uri()
    read = request("resources/read", uri=uri)
    echo = request("tools/call", name="echo", arguments={"message": "x" * NEARLY_A_MESSAGE})
    large = request("tools/call", name="large", arguments={"length": NEARLY_A_MESSAGE})
    prompt = request("prompts/get", name="large")
    zeros = request("tools/call", name="large", arguments={"length": 1, "zeros": [0] * 1_860_000})
    nested = request("tools/call", name="large", arguments={"length": 1, "nested": "X"})

    over_http("HTTP: reads of a 10 MiB resource", 100, "resources/read", uri, read)
    over_http("HTTP: 16 MiB requests, each echoed", 100, "tools/call", "echo", echo)
    over_http("HTTP: 16 MiB results from an upstream", 100, "tools/call", "large", large)
    over_http("HTTP: a 1 MiB prompt", 1024, "prompts/get", "large", prompt)
    over_stdio("Slow stdio: reads of a 10 MiB resource", 100, read, pause=5)
    over_stdio("Slow stdio: 16 MiB requests, each echoed", 100, echo, pause=5)
    over_stdio("Slow stdio: 16 MiB results from an upstream", 100, large, pause=5)
    over_stdio("Stdio: 1.86 million values in a request", 1, zeros)
    over_stdio("Stdio: JSON nested 120 deep", 1, nested.replace(b'"X"', b"[" * 117 + b"]" * 117))

print_table(["Input", "Requests", "Time, ms", "Peak memory, MiB", "After 10 s, MiB"], rows)
