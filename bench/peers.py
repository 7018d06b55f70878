"""Runs zmcp and three other echo servers in turns, checks every reply, and prints the medians."""

import argparse
import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path
from statistics import median

from matplotlib import pyplot

from harness import BENCH, LATEST, ZMCP, home, http_server, post, print_table

HANDSHAKE = "2025-11-25"
SERVERS = {
    "zmcp": [ZMCP],
    "rmcp": [str(BENCH / "target/release/rmcp-echo")],
    "TypeScript SDK": ["node", str(BENCH / "servers/typescript/echo.ts")],
    "FastMCP": [sys.executable, str(BENCH / "servers/fastmcp_echo.py")],
}

Figures = dict[str, float]


def over_stdio(command: list[str], revision: str, seconds: int) -> Figures:
    driver = [
        str(BENCH / "target/release/mcp-load"),
        "--protocol",
        revision,
        "--seconds",
        str(seconds),
    ]
    ran = subprocess.run([*driver, "--", *command], capture_output=True, text=True, check=False)
    assert ran.returncode == 0, ran.stderr
    report = json.loads(ran.stdout)
    figures = {f"stdio, calls/s, {revision}": report["pipelined_per_s"]}
    if revision == HANDSHAKE:
        figures["One call at a time, µs"] = report["seq_p50_us"]
        figures["1 MB echo, ms"] = report["echo_1mb_ms"]
        figures["Start to first list, ms"] = report["startup_ms"]
        figures["Idle memory, MiB"] = report["idle_pss_kib"] / 1024
    return figures


def open_session(port: int) -> list[str]:
    """The session's id, where the server gives one."""
    params = {
        "protocolVersion": HANDSHAKE,
        "capabilities": {},
        "clientInfo": {"name": "wrk", "version": "0"},
    }
    initialize = {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params}
    session = post(port, json.dumps(initialize).encode(), {}).getheader("Mcp-Session-Id")
    if session is None:
        return []
    post(
        port, b'{"jsonrpc":"2.0","method":"notifications/initialized"}', {"Mcp-Session-Id": session}
    )
    return [session]


def over_http(command: list[str], revision: str, seconds: int) -> Figures:
    def load(port: int, seconds: int) -> float:
        session = open_session(port) if revision == HANDSHAKE else []
        wrk = ["wrk", "-t1", "-c32", f"-d{seconds}s", "-s", str(BENCH / "call.lua")]
        output = subprocess.check_output(
            [*wrk, f"http://127.0.0.1:{port}/mcp", "--", revision, *session]
        )
        report = json.loads(output.splitlines()[-1])
        assert report["good"] > 0 and report["bad"] == report["socket_errors"] == 0, report
        return float(report["per_s"])

    with http_server([*command, "--listen"] if command == [ZMCP] else command) as (port, _):
        load(port, 1)
        return {f"HTTP, calls/s, {revision}": load(port, seconds)}


def draw(medians: dict[str, Figures], file: Path) -> None:
    rates = {measure: figures for measure, figures in medians.items() if "calls/s" in measure}
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "zmcp"})
    figure, grid = pyplot.subplots(2, 2, figsize=(9, 4), layout="constrained")
    for axes, (measure, figures) in zip(grid.flat, rates.items(), strict=True):
        colours = ["#1f6feb" if server == "zmcp" else "#9aa4b0" for server in figures]
        axes.bar_label(
            axes.barh(list(figures), list(figures.values()), color=colours),
            fmt="{:,.0f}",
            padding=3,
        )
        axes.set(title=measure, xticks=[], xmargin=0.2, frame_on=False)
        axes.invert_yaxis()
    figure.savefig(file, metadata={"Date": None, "Creator": None})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--seconds", type=int, default=2, help="of each timed phase")
    parser.add_argument("--rust-only", action="store_true", help="only zmcp and rmcp")
    parser.add_argument(
        "--chart", type=Path, help="an SVG file to write, from the repository's root"
    )
    options = parser.parse_args()
    servers = list(SERVERS)[: 2 if options.rust_only else None]
    samples: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    with home("hello"):
        # Fills the cache.
        subprocess.run([ZMCP, "list"], capture_output=True, check=True)
        for _ in range(options.rounds):
            for transport in (over_stdio, over_http):
                for revision in (HANDSHAKE, LATEST):
                    for server in servers:
                        for measure, value in transport(
                            SERVERS[server], revision, options.seconds
                        ).items():
                            samples[measure][server].append(value)
    in_order = sorted(samples, key=lambda measure: "calls/s" not in measure)
    medians = {
        measure: {server: median(samples[measure][server]) for server in servers}
        for measure in in_order
    }
    rows = [
        [
            measure,
            *(f"{value:,.{0 if value > 100 else 1}f}" for value in figures.values()),
            f"{figures['zmcp'] / figures['rmcp']:.2f}",
        ]
        for measure, figures in medians.items()
    ]
    print_table(["Measure", *servers, "zmcp ÷ rmcp"], rows)
    if options.chart:
        draw(medians, BENCH.parent / options.chart)


main()
