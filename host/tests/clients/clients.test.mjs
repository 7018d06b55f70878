// Real clients call zmcp's tools for a mock model. `.ci/clients` installs them and runs this file.

import assert from "node:assert/strict";
import { test } from "node:test";
import { setTimeout } from "node:timers/promises";

import { CLIENTS } from "./clients.mjs";
import { MockModel } from "./model.mjs";
import { installed, User, ZMCP } from "./user.mjs";

/** One call for each kind of result. `text` must be in that result, and `data` anywhere in the conversation. */
const CALLS = [
	{
		kind: "text",
		tool: "echo",
		input: { message: "plain téxt" },
		text: "plain téxt",
	},
	{ kind: "number", tool: "add", input: { a: 17.5, b: 24.25 }, text: "41.75" },
	{
		kind: "list",
		tool: "echo",
		input: { message: "[314,159]" },
		text: "[314,159]",
	},
	{ kind: "structured", tool: "article", text: "words" },
	{
		kind: "error",
		tool: "test_error_handling",
		text: "intentionally returns an error",
	},
	{
		kind: "error that is JSON",
		tool: "fail_with",
		input: { message: "1618" },
		text: "1618",
	},
	{ kind: "image", tool: "test_image_content", data: "iVBORw0KGgo" },
	{ kind: "audio", tool: "test_audio_content", data: "UklGR" },
	{
		kind: "resource",
		tool: "test_embedded_resource",
		text: "an embedded resource content",
	},
	{ kind: "link", tool: "blocks", text: "test://linked" },
	{ kind: "progress", tool: "test_tool_with_progress", text: "Done." },
	{
		kind: "branching schema",
		tool: "branching",
		input: { id: 2718 },
		text: "2718",
	},
];

/** `install` has listed the upstream, so a client sees its tool before it has started. */
const UPSTREAM_CALL = {
	kind: "upstream",
	tool: "slow_echo",
	input: { text: "far" },
	text: "far",
};

function withPlugins(user) {
	for (const plugin of ["conformance", "handwritten", "hello", "sampler"]) {
		user.dropIn(plugin);
	}
	user.write(
		".local/share/zmcp/prompts/review.md",
		"Review $ARGUMENTS closely.",
	);
	user.addSlowUpstream();
	return user;
}

/** Registers zmcp with a client, has a model play `steps` in it, and returns that model. */
async function play(context, name, transport, steps, ask = CLIENTS[name].ask) {
	const client = CLIENTS[name];
	const model = await MockModel.start(steps, (step) =>
		step.before?.(user, model),
	);
	context.after(() => model.stop());
	const user = withPlugins(new User(context, client.variables(model.url)));
	for (const [file, contents] of Object.entries(
		client.files?.(model.url) ?? {},
	)) {
		user.write(file, contents);
	}
	if (transport === "stdio") {
		await user.run(ZMCP, ["install", name]);
	} else {
		await user.run(
			installed(client.program),
			client.addUrl(await user.serveHttp()),
		);
	}
	await user.run(installed(client.program), ask);
	return model;
}

for (const transport of ["stdio", "http"]) {
	for (const [name, client] of Object.entries(CLIENTS)) {
		test(`${name} over ${transport} gives the model each kind of result`, async (context) => {
			const calls = transport === "stdio" ? [...CALLS, UPSTREAM_CALL] : CALLS;
			const model = await play(context, name, transport, calls);
			assert.equal(model.results.length, calls.length);
			const isLost = ({ text, data }, index) =>
				data
					? !model.conversation.includes(data)
					: !model.results[index].includes(text);
			const lost = calls.filter(isLost).map((call) => call.kind);
			assert.deepEqual(lost, client.losses, model.results.join("\n"));
		});
	}

	test(`the Inspector over ${transport} shows each kind of result`, async (context) => {
		const user = withPlugins(new User(context));
		const server = transport === "stdio" ? ZMCP : await user.serveHttp();
		for (const { tool, input = {}, text, data } of CALLS) {
			const words = [
				"--cli",
				server,
				"--method",
				"tools/call",
				"--tool-name",
				tool,
			];
			words.push("--tool-args-json", JSON.stringify(input));
			// It fails if the result is an error, but prints that result all the same.
			const { stdout } = await user
				.run(installed(".bin/mcp-inspector"), words)
				.catch((error) => error);
			assert.ok(stdout.includes(text ?? data), `${tool}: ${stdout}`);
		}
	});
}

for (const [name, client] of Object.entries(CLIENTS)) {
	const verb = client.followsChanges ? "sees" : "misses";
	test(`${name} ${verb} a plugin that is dropped in while it runs`, async (context) => {
		const echo = { tool: "echo", input: { message: "waiting" } };
		const drop = { ...echo, before: (user) => user.dropIn("filestore") };
		const wait = {
			...echo,
			before: (_user, model) => model.find("file_list") ?? setTimeout(1000),
		};
		const model = await play(context, name, "stdio", [
			drop,
			...Array(5).fill(wait),
		]);
		assert.equal(model.find("file_list") !== undefined, client.followsChanges);
	});
}

test("codex exec runs only read-only tools unless the others are approved", async (context) => {
	const ask = ["exec", "--skip-git-repo-check", "Call the tools."];
	const steps = [CALLS[0], { tool: "order", input: { count: 1 } }];
	const { results } = await play(context, "codex", "stdio", steps, ask);
	assert.match(results[0], /plain téxt/);
	assert.match(results[1], /cancel|approval/);
});

test("what `zmcp check` says of names and schemas is what the clients do", async (context) => {
	const long = "long".repeat(15);
	const claude = await play(context, "claude-code", "http", []);
	assert.ok(claude.find("dotted_name") && claude.find(long));
	assert.equal(
		claude.find("json_schema_2020_12_tool").input_schema.allOf,
		undefined,
	);
	const opencode = await play(context, "opencode", "http", []);
	assert.equal(opencode.find(long).name.length, 65);
});

for (const [name, command, option] of [
	["claude-code", "/mcp__zmcp__review", "--print"],
	["gemini", "/review", "--prompt"],
]) {
	test(`${name} passes on every word after a prompt's command`, async (context) => {
		const model = await play(
			context,
			name,
			"stdio",
			[],
			[option, `${command} foo bar baz`],
		);
		assert.match(model.conversation, /Review foo bar baz closely/);
	});
}
