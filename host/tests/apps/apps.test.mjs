// Shows the example's chart in Chromium. `.ci/apps` installs what this needs, and runs it.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import path from "node:path";
import { test } from "node:test";

import { installed, User, ZMCP } from "../clients/user.mjs";

const require = createRequire(installed("index.js"));
const BARS = [
	{ label: "<b>Apples</b>", value: 30 },
	{ label: "Pears", value: 15 },
	{ label: "Returns", value: -10 },
];

/** Serves the host's page, and returns its origin. */
async function serveHost(context) {
	const { outputFiles } = require("esbuild").buildSync({
		entryPoints: [path.join(import.meta.dirname, "host.mjs")],
		nodePaths: [installed("")],
		bundle: true,
		write: false,
	});
	const server = createServer((request, response) =>
		request.url === "/host.js"
			? response.end(outputFiles[0].text)
			: response.end(
					'<!doctype html><meta charset="utf-8"><script src="/host.js"></script>',
				),
	);
	context.after(() => server.close());
	await once(server.listen(0, "127.0.0.1"), "listening");
	return `http://127.0.0.1:${server.address().port}`;
}

for (const kind of ["plugin", "upstream"]) {
	test(`the view of the ${kind}'s tool draws its result`, async (context) => {
		const [user, origin] = [new User(context), await serveHost(context)];
		let config = `server.allowed_origins = ["${origin}"]\n`;
		if (kind === "plugin") {
			user.dropIn("chart");
		} else {
			const other = new User(context);
			other.dropIn("chart");
			config += `[upstreams.other]\ncommand = ["${ZMCP}"]\nenv.HOME = "${other.home}"\nexpose = ["*"]\nwait_at_start = "60s"\n`;
		}
		user.write(".local/share/zmcp/zmcp.toml", config);
		const browser = await require("playwright-core").chromium.launch({
			executablePath: process.env.ZMCP_TEST_CHROMIUM,
		});
		context.after(() => browser.close());
		const page = await browser.newPage();
		await page.goto(origin);
		const call = [
			await user.serveHttp(),
			"bar_chart",
			{ title: "Sales", bars: BARS },
			"light",
		];
		const height = await page.evaluate(
			(words) => window.showCall(...words),
			call,
		);

		const view = page.frameLocator("iframe");
		assert.equal(await view.locator("caption").textContent(), "Sales");
		assert.deepEqual(
			await view.locator("th").allTextContents(),
			BARS.map((bar) => bar.label),
		);
		const [apples, pears, returns] = await Promise.all(
			(await view.locator(".bar").all()).map((bar) => bar.boundingBox()),
		);
		assert.deepEqual(
			[pears, returns].map((bar) =>
				Math.round((30 * bar.width) / apples.width),
			),
			[15, 10],
		);
		assert.equal(Math.round(returns.x + returns.width), Math.round(apples.x));
		assert.ok(height > 3 * apples.height);
	});
}
