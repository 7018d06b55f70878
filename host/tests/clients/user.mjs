// A new user's home, with zmcp's plugins in it, and the programs that this user runs.

import assert from "node:assert/strict";
import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import fs from "node:fs";
import { networkInterfaces, tmpdir } from "node:os";
import path from "node:path";
import { createInterface } from "node:readline";
import { promisify } from "node:util";

const [BUILD, PACKAGES] = [
	process.env.ZMCP_TEST_BUILD,
	process.env.ZMCP_TEST_CLIENTS,
];
const TIME_LIMIT = 120_000;

// The clients would otherwise reach their makers' servers.
assert.deepEqual(
	Object.keys(networkInterfaces()),
	["lo"],
	"run these tests with .ci/clients",
);

export const ZMCP = path.join(BUILD, "zmcp");

export const installed = (program) => path.join(PACKAGES, program);

export class User {
	/** `context` is the test's, at whose end the servers must exit, and the home is removed. */
	constructor(context, variables = {}) {
		this.stops = [];
		this.home = fs.mkdtempSync(path.join(tmpdir(), "zmcp-client-"));
		const project = path.join(this.home, "project");
		fs.mkdirSync(project);
		const env = {
			...variables,
			HOME: this.home,
			LANG: "C.UTF-8",
			PATH: process.env.PATH,
		};
		this.options = { cwd: project, env };
		context.after(async () => {
			await Promise.all(this.stops.map((stop) => stop()));
			fs.rmSync(this.home, { recursive: true, maxRetries: 10 });
		});
	}

	write(file, contents) {
		fs.mkdirSync(path.dirname(path.join(this.home, file)), { recursive: true });
		fs.writeFileSync(path.join(this.home, file), contents);
	}

	dropIn(plugin) {
		const file = `lib${plugin}.so`;
		this.write(
			`.local/share/zmcp/plugins/${file}`,
			fs.readFileSync(path.join(BUILD, file)),
		);
	}

	/** Configures an upstream that takes longer to start than some clients wait for a server. */
	addSlowUpstream() {
		const command = [
			"sh",
			"-c",
			'sleep 4; exec "$0"',
			path.join(BUILD, "examples/plain_server"),
		];
		const table = `command = ${JSON.stringify(command)}\nexpose = ["echo"]\nprefix = "slow"`;
		this.write(".local/share/zmcp/zmcp.toml", `[upstreams.slow]\n${table}\n`);
	}

	/** Returns its `stdout` and `stderr`. Fails if the program does. */
	async run(program, words) {
		const running = promisify(execFile)(program, words, {
			...this.options,
			timeout: TIME_LIMIT,
		});
		running.child.stdin.end();
		return await running;
	}

	/** Starts zmcp over HTTP, and returns its URL. */
	async serveHttp() {
		const server = spawn(ZMCP, ["--listen", "127.0.0.1:0"], this.options);
		this.stops.push(async () => {
			const signal = AbortSignal.timeout(TIME_LIMIT);
			server.kill();
			await once(server, "exit", { signal }).finally(() =>
				server.kill("SIGKILL"),
			);
		});
		for await (const line of createInterface(server.stderr)) {
			if (line.includes("listening on")) {
				server.stderr.resume();
				return line.match(/http:\S+/)[0];
			}
		}
		assert.fail("zmcp did not start");
	}
}
