// A script plugin for the tests. It needs no packages, so it speaks the protocol itself.
import { readFileSync } from "node:fs";
import { createInterface } from "node:readline";

const VERSION = "first";
const tools = {
	version: () => VERSION,
	location: () => process.argv[1],
	read: ({ path }) => readFileSync(path, "utf8"),
};

function answer(method, params) {
	if (method === "initialize") {
		return { protocolVersion: "2025-06-18", capabilities: { tools: {} } };
	}
	if (method === "tools/list") {
		const inputSchema = { type: "object" };
		return { tools: Object.keys(tools).map((name) => ({ name, inputSchema })) };
	}
	try {
		const text = tools[params.name](params.arguments);
		return { content: [{ type: "text", text }] };
	} catch (error) {
		return { content: [{ type: "text", text: error.message }], isError: true };
	}
}

for await (const line of createInterface({ input: process.stdin })) {
	const { id, method, params } = JSON.parse(line);
	if (id !== undefined) {
		const result = answer(method, params);
		console.log(JSON.stringify({ jsonrpc: "2.0", id, result }));
	}
}
