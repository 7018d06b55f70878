// A mock model on loopback. It calls the tools of a script one by one, and keeps what the client tells it.

import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";

import { APIS } from "./apis.mjs";

export class MockModel {
	/** The tools that the client has offered most recently. */
	tools = [];
	/** The result of each step that has been played, as the JSON that the client sent. */
	results = [];
	/** The whole of the latest request, as JSON. */
	conversation = "";

	/** Each step is `{ tool, input }`. `beforeStep` is awaited before each is played. */
	static async start(steps, beforeStep) {
		const model = Object.assign(new MockModel(), { steps, beforeStep });
		model.server = createServer((request, response) =>
			model.#answer(request, response),
		);
		await once(model.server.listen(0, "127.0.0.1"), "listening");
		model.url = `http://127.0.0.1:${model.server.address().port}`;
		return model;
	}

	/** Finds one of zmcp's tools, to whose name each client adds a prefix of its own. */
	find(name) {
		const prefixed = new RegExp(`zmcp[_-]*${name}$`);
		return this.tools.find((tool) =>
			prefixed.test(`${tool.namespace ?? ""}${tool.name}`),
		);
	}

	stop() {
		this.server.close().closeAllConnections();
	}

	async #answer(request, response) {
		const [api, body] = [
			APIS.find((each) => each.path.test(request.url)),
			await text(request),
		];
		if (!api) {
			return response.writeHead(404).end();
		}
		const parsed = JSON.parse(body);
		let call;
		// A request with no tools is for something else, such as a title for the conversation.
		if (api.tools(parsed).length > 0) {
			this.conversation = body;
			this.tools = api.tools(parsed);
			this.results = api
				.results(parsed)
				.map((result) => JSON.stringify(result));
			const step = this.steps[this.results.length];
			await (step && this.beforeStep(step));
			const tool = step && this.find(step.tool);
			call = tool && { tool, input: step.input ?? {} };
		}
		response.writeHead(200, { "content-type": "text/event-stream" });
		for (const event of api.reply(`call_${this.results.length}`, call)) {
			const name = event.type ? `event: ${event.type}\n` : "";
			response.write(`${name}data: ${JSON.stringify(event)}\n\n`);
		}
		response.end();
	}
}
