"""An echo server on FastMCP. It serves stdio, or HTTP on the port that it is given."""

import sys

from fastmcp import FastMCP

server = FastMCP("echo")


@server.tool(output_schema=None)
async def echo(message: str) -> str:
    return message


if len(sys.argv) > 1:
    server.run(
        "http", show_banner=False, log_level="error", port=int(sys.argv[1]), json_response=True
    )
else:
    server.run(show_banner=False, log_level="error")
