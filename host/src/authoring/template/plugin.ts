// /// script
// dependencies = ["@modelcontextprotocol/server@2", "zod@4"]
//
// [tool.zmcp]
// # Files, the network, environment variables and programs must be declared here.
// read = []
// network = []
// env = []
// ///
import { McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

function countWords(text: string): number {
  return text.match(/\S+/g)?.length ?? 0;
}

serveStdio((): McpServer => {
  const server = new McpServer({ name: "PLUGIN_NAME", version: "0.1.0" });
  server.registerTool(
    "PLUGIN_NAME",
    {
      description: "Counts the words in a text.",
      inputSchema: z.object({ text: z.string().describe("The text to count.") }),
      annotations: { readOnlyHint: true },
    },
    ({ text }) => ({ content: [{ type: "text", text: String(countWords(text)) }] }),
  );
  return server;
});
