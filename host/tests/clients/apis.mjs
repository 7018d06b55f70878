// The model APIs that the clients speak. Each has:
//
//   path     matches the URL of a request for the model's next message
//   tools    returns the tools that a request offers, each with at least a `name`
//   results  returns the tool results in a request's conversation, in order
//   reply    returns the events of a streamed message, which is a `call` or else the end of the turn

const LAST_WORDS = "Done.";

const anthropic = {
	path: /\/messages(\?|$)/,
	tools: (request) => request.tools ?? [],
	results: (request) =>
		request.messages
			.flatMap((message) => message.content)
			.filter((block) => block.type === "tool_result"),
	reply(id, call) {
		const usage = { input_tokens: 1, output_tokens: 1 };
		const [block, delta] = call
			? [
					{ type: "tool_use", id, name: call.tool.name, input: {} },
					{
						type: "input_json_delta",
						partial_json: JSON.stringify(call.input),
					},
				]
			: [
					{ type: "text", text: "" },
					{ type: "text_delta", text: LAST_WORDS },
				];
		const message = {
			id,
			type: "message",
			role: "assistant",
			content: [],
			usage,
		};
		return [
			{ type: "message_start", message },
			{ type: "content_block_start", index: 0, content_block: block },
			{ type: "content_block_delta", index: 0, delta },
			{ type: "content_block_stop", index: 0 },
			{
				type: "message_delta",
				delta: { stop_reason: call ? "tool_use" : "end_turn" },
				usage,
			},
			{ type: "message_stop" },
		];
	},
};

const openAiResponses = {
	path: /\/responses$/,
	// Codex groups a server's tools in a namespace.
	tools: (request) =>
		(request.tools ?? []).flatMap(
			(entry) =>
				entry.tools?.map((tool) => ({ ...tool, namespace: entry.name })) ??
				entry,
		),
	results: (request) =>
		request.input.filter((item) => item.type === "function_call_output"),
	reply(id, call) {
		const item = call
			? {
					type: "function_call",
					call_id: id,
					name: call.tool.name,
					namespace: call.tool.namespace,
					arguments: JSON.stringify(call.input),
				}
			: {
					type: "message",
					role: "assistant",
					content: [{ type: "output_text", text: LAST_WORDS }],
				};
		return [
			{ type: "response.output_item.done", item },
			{ type: "response.completed", response: { id } },
		];
	},
};

const openAiChat = {
	path: /\/chat\/completions$/,
	tools: (request) =>
		(request.tools ?? []).map((tool) => tool.function ?? tool),
	results: (request) =>
		request.messages.filter((message) => message.role === "tool"),
	reply(id, call) {
		const invocation = call && {
			name: call.tool.name,
			arguments: JSON.stringify(call.input),
		};
		const message = call
			? {
					tool_calls: [
						{ index: 0, id, type: "function", function: invocation },
					],
				}
			: { content: LAST_WORDS };
		const choice = {
			index: 0,
			delta: { role: "assistant", ...message },
			finish_reason: call ? "tool_calls" : "stop",
		};
		return [{ id, object: "chat.completion.chunk", choices: [choice] }];
	},
};

const gemini = {
	path: /:streamGenerateContent/,
	tools: (request) =>
		(request.tools ?? []).flatMap((group) => group.functionDeclarations ?? []),
	results: (request) =>
		request.contents
			.flatMap((turn) => turn.parts)
			.filter((part) => part.functionResponse),
	reply(_id, call) {
		const part = call
			? { functionCall: { name: call.tool.name, args: call.input } }
			: { text: LAST_WORDS };
		return [
			{
				candidates: [
					{ content: { role: "model", parts: [part] }, finishReason: "STOP" },
				],
			},
		];
	},
};

export const APIS = [anthropic, openAiResponses, openAiChat, gemini];
