// Runs in the browser. It is a host as the apps extension describes one, made of the official SDKs.

import {
	Client,
	StreamableHTTPClientTransport,
} from "@modelcontextprotocol/client";
import {
	AppBridge,
	getToolUiResourceUri,
	PostMessageTransport,
	RESOURCE_MIME_TYPE,
} from "@modelcontextprotocol/ext-apps/app-bridge";

const INFO = { name: "test-host", version: "1" };
/** What the extension allows a view that declares no domains. */
const POLICY =
	"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'";

/** Calls a tool, and shows its result in its view. Returns the height that the view asks for. */
window.showCall = async (url, name, input, theme) => {
	const extensions = {
		"io.modelcontextprotocol/ui": { mimeTypes: [RESOURCE_MIME_TYPE] },
	};
	const client = new Client(INFO, { capabilities: { extensions } });
	await client.connect(new StreamableHTTPClientTransport(new URL(url)));
	const tool = (await client.listTools()).tools.find(
		(each) => each.name === name,
	);
	const [view] = (
		await client.readResource({ uri: getToolUiResourceUri(tool) })
	).contents;
	if (view.mimeType !== RESOURCE_MIME_TYPE) throw new Error(view.mimeType);

	const frame = document.body.appendChild(document.createElement("iframe"));
	Object.assign(frame, {
		sandbox: "allow-scripts",
		csp: POLICY,
		width: 600,
		height: 300,
	});
	const bridge = new AppBridge(client, INFO, {}, { hostContext: { theme } });
	const initialized = new Promise((resolve) => {
		bridge.oninitialized = resolve;
	});
	const resized = new Promise((resolve) => {
		bridge.onsizechange = resolve;
	});
	await bridge.connect(
		new PostMessageTransport(frame.contentWindow, frame.contentWindow),
	);
	frame.srcdoc = view.text;
	await initialized;
	await bridge.sendToolInput({ arguments: input });
	await bridge.sendToolResult(
		await client.callTool({ name, arguments: input }),
	);
	const { height } = await resized;
	await bridge.teardownResource({});
	return height;
};
