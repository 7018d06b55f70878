"""Starts the zmcp program, which this package holds together with its bundled plugins.

The program is not installed as a script of its own, because on Windows pipx and uv would copy it
away from its plugins.
"""

import os
import signal
import subprocess
import sys
from pathlib import Path


def main() -> int:
    # `zmcp install` registers this command. The program's own path changes with Python's version.
    launcher = Path(sys.argv[0]).absolute()
    os.environ["ZMCP_LAUNCHER"] = str(
        launcher.with_suffix(".exe" if sys.platform == "win32" else "")
    )
    if sys.platform == "win32":
        # Windows has no exec. zmcp handles Ctrl-C itself, so this process only waits for it.
        signal.signal(signal.SIGINT, lambda *_: None)
        return subprocess.call([Path(__file__).with_name("zmcp.exe"), *sys.argv[1:]])
    os.execv(Path(__file__).with_name("zmcp"), ["zmcp", *sys.argv[1:]])
