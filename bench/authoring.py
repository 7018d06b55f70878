"""Times what a plugin's author waits for, and a call to the same tool in Rust, C and Go."""

import os
import re
import resource
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import ZMCP, Stdio, home, milliseconds, print_table

EDITS = 9
TEXTS = {"10 B": ("word " * 2, 2000), "1 MB": ("word " * 200_000, 30)}


def add_new(folder: Path, language: str) -> list[str]:
    """Returns the seconds that the first `add` takes, by the clock and on the CPU."""
    subprocess.run([ZMCP, "new", folder, "--language", language], check=True, capture_output=True)
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    adding = [ZMCP, "add", str(folder)]
    clock = milliseconds(lambda: subprocess.run(adding, check=True, capture_output=True)) / 1000
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return [f"{clock:.1f}", f"{cpu:.1f}"]


def count(server: Stdio, tool: str, text: str) -> int:
    return int(
        server.result("tools/call", name=tool, arguments={"text": text})["content"][0]["text"]
    )


def time_edits(source: Path, expression: str, folder: Path) -> float:
    """Returns the median seconds from saving a file until a call gives the new result."""
    original, times = source.read_text(), []
    command = [ZMCP, "add", str(folder), "--watch"]
    pipe, nowhere = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(command, stdout=pipe, stderr=nowhere) as watch, Stdio() as server:
        assert watch.stdout
        for number in range(1, EDITS + 1):
            next(line for line in watch.stdout if line.startswith(b"Waiting"))
            time.sleep(0.5)
            started = time.perf_counter()
            source.write_text(re.sub(expression, rf"\g<0> + {number}", original))
            while count(server, folder.name, "") != number:
                time.sleep(0.01)
            times.append(time.perf_counter() - started)
        watch.kill()
    source.write_text(original)
    return median(times)


def time_calls(tool: str, text: str, calls: int) -> float:
    with Stdio() as server:
        count(server, tool, text)
        return median(milliseconds(lambda: count(server, tool, text)) for _ in range(calls))


PLUGINS = [
    ("The first in Rust", "first", "rust", "src/lib.rs", r"\.count\(\)"),
    ("A second in Rust", "second", "rust", "src/lib.rs", r"\.count\(\)"),
    ("C", "in_c", "c", "plugin.c", r'"%zu", words'),
    ("The first in Go", "in_go", "go", "main.go", r"Text\)\)"),
]

os.environ.pop("CARGO_TARGET_DIR", None)
with home() as root:
    rows = []
    for label, name, language, file, expression in PLUGINS:
        row = [label, *add_new(root / name, language)]
        calls = [f"{time_calls(name, text, calls):.2f}" for text, calls in TEXTS.values()]
        edit = time_edits(root / name / file, expression, root / name)
        rows.append([*row, f"{edit:.2f}", *calls])
    head = ["Plugin", "`add`, s", "`add`, CPU s", "Edit to live, s"]
    print_table(head + [f"Call with {size}, ms" for size in TEXTS], rows)
