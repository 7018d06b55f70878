# /// script
# dependencies = ["fastmcp"]
#
# [tool.zmcp]
# # Files, the network, environment variables and programs must be declared here.
# read = []
# network = []
# env = []
# ///
from fastmcp import FastMCP

server = FastMCP("PLUGIN_NAME", version="0.1.0")


@server.tool(name="PLUGIN_NAME", annotations={"readOnlyHint": True})
def count_words(text: str) -> int:
    """Counts the words in a text."""
    return len(text.split())


server.run(show_banner=False)
