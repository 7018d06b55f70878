"""A script plugin for the tests. It needs no packages, so it speaks the protocol itself."""

import json
import os
import subprocess
import sys
from pathlib import Path

VERSION = "first"
TOOLS = {
    "version": lambda _: VERSION,
    "read": lambda arguments: Path(arguments["path"]).read_text(),
    "keep": lambda _: str(Path.home().joinpath("kept").write_text("kept")),
    "run": lambda _: str(subprocess.call([sys.executable, "-c", ""])),
    "variable": lambda arguments: os.environ.get(arguments["name"], "unset"),
    "exit": lambda _: sys.exit(3),
}


def answer(method, params):
    if method == "initialize":
        return {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    if method == "tools/list":
        return {"tools": [{"name": name, "inputSchema": {"type": "object"}} for name in TOOLS]}
    if method != "tools/call":
        return {}
    print("called", params["name"])
    try:
        return {"content": [{"type": "text", "text": TOOLS[params["name"]](params["arguments"])}]}
    except OSError as error:
        return {"content": [{"type": "text", "text": str(error)}], "isError": True}


for line in sys.stdin:
    message = json.loads(line)
    if "id" in message:
        result = answer(message["method"], message.get("params"))
        print(json.dumps({"jsonrpc": "2.0", "id": message["id"], "result": result}))
