// An echo server on the official TypeScript SDK. It serves stdio, or HTTP on the port that it is given.
import { createServer } from "node:http";
import { toNodeHandler } from "@modelcontextprotocol/node";
import { createMcpHandler, McpServer } from "@modelcontextprotocol/server";
import { serveStdio } from "@modelcontextprotocol/server/stdio";
import { z } from "zod";

const inputSchema = z.object({ message: z.string() });

function echoServer(): McpServer {
	const server = new McpServer({ name: "echo", version: "0" });
	server.registerTool("echo", { inputSchema }, ({ message }) => ({
		content: [{ type: "text", text: message }],
	}));
	return server;
}

const port = process.argv[2];
if (port === undefined) {
	serveStdio(echoServer);
} else {
	const handler = toNodeHandler(createMcpHandler(echoServer));
	createServer(handler).listen(Number(port), "127.0.0.1");
}
