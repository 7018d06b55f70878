"""Times programs in `exec`: without the sandbox, with it, and with denials reported."""

import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from statistics import median

from harness import Stdio, home, milliseconds, print_table

ROUNDS = 5
CHUNK = bytes(1 << 20)


class Handler(BaseHTTPRequestHandler):
    """Answers `/N` with N MiB."""

    def do_GET(self) -> None:
        count = int(self.path[1:].partition("?")[0])
        self.send_response(200)
        self.send_header("Content-Length", str(count * len(CHUNK)))
        self.end_headers()
        for _ in range(count):
            self.wfile.write(CHUNK)

    def log_message(self, *_: object) -> None:
        pass


web = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=web.serve_forever, daemon=True).start()
HOST = f"127.0.0.1:{web.server_port}"

FILES = "mkdir d; (cd d; seq 2000 | xargs touch)"
COMMIT = "git init -q; git add .; git -c user.name=a -c user.email=a@a.test commit -qm first"
OPEN = "import os\nfor _ in range(100_000): os.close(os.open('/dev/zero', 0))"
# Each case has its language, its code and its number of calls in a round.
CASES = {
    "`true`": ("shell", "true", 40),
    "Start Python": ("python", "import json", 10),
    "Start Node": ("javascript", "1", 5),
    "Compile a C program": ("shell", "echo 'int main() {}' >a.c; gcc a.c", 5),
    "Create 2,000 files, and commit them": ("shell", f"{FILES}; {COMMIT}", 1),
    "Create 2,000 files, and `cp -a` them": ("shell", f"{FILES}; cp -a d e", 1),
    "Open a file 100,000 times": ("python", OPEN, 1),
    "curl, 500 connections": ("shell", f"curl -fs 'http://{HOST}/0?[1-500]'", 1),
    "curl, 1 GiB": ("shell", f"curl -fs -o /dev/null http://{HOST}/1024", 1),
    "curl, 1 GiB through a tunnel": ("shell", f"curl -fsp -o /dev/null http://{HOST}/1024", 1),
}
# Each mode has its log level and its key in the plugin's table.
MODES = {
    "`sandbox = false`": ("info", "sandbox = false"),
    "Sandbox": ("info", ""),
    "Debug mode": ("debug", ""),
}


def run(server: Stdio, language: str, code: str) -> None:
    arguments = {"language": language, "code": code}
    result = server.result("tools/call", name="run_code", arguments=arguments)
    assert result.get("structuredContent", {}).get("exit_status") == 0, result


def time_case(mode: str, language: str, code: str, calls: int) -> float:
    level, key = MODES[mode]
    os.environ.update(ZMCP_LOG=level, PATH="/usr/bin:/bin")
    network = f"network = ['{HOST}']" if HOST in code else ""
    with home("exec") as folder:
        (folder / "zmcp.toml").write_text(f"[plugins.exec]\n{key}\n{network}")
        with Stdio() as server:
            run(server, "shell", "true")
            return median(milliseconds(lambda: run(server, language, code)) for _ in range(calls))


rows = []
for name, case in CASES.items():
    rounds = [[time_case(mode, *case) for mode in MODES] for _ in range(ROUNDS)]
    rows.append([name, *(f"{median(times):,.1f}" for times in zip(*rounds, strict=True))])
print_table(["Call, ms", *MODES], rows)
