"""An MCP server over stdio whose one tool, `large`, returns a text of `length` characters."""

import json
import sys

for line in sys.stdin:
    message = json.loads(line)
    reply = {"jsonrpc": "2.0", "id": message.get("id")}
    match message["method"]:
        case "initialize":
            reply["result"] = {
                "protocolVersion": "2025-11-25",
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "large", "version": "0"},
            }
        case "tools/list":
            reply["result"] = {"tools": [{"name": "large", "inputSchema": {"type": "object"}}]}
        case "tools/call":
            text = "x" * message["params"]["arguments"]["length"]
            reply["result"] = {"content": [{"type": "text", "text": text}]}
        case _:
            reply["error"] = {"code": -32601, "message": "Method not found"}
    if "id" in message:
        print(json.dumps(reply), flush=True)
