// node bundle-command.mjs LIBRARY BUNDLE [KEY=VALUE...]
//
// Prints the variables and the command that start an unpacked .mcpb bundle with these settings, one on each
// line. LIBRARY is the folder of the package @anthropic-ai/mcpb, which works them out for Claude Desktop.

import { readFileSync } from "node:fs";
import path from "node:path";
import { pathToFileURL } from "node:url";

const [library, bundle, ...settings] = process.argv.slice(2);
const mcpb = await import(pathToFileURL(path.join(library, "dist/index.js")));
const { command, args, env } = await mcpb.getMcpConfigForManifest({
	manifest: JSON.parse(readFileSync(path.join(bundle, "manifest.json"))),
	extensionPath: bundle,
	userConfig: Object.fromEntries(settings.map((setting) => setting.split("="))),
	pathSeparator: path.sep,
});
const variables = Object.entries(env).map((variable) => variable.join("="));
console.log([...variables, command, ...args].join("\n"));
