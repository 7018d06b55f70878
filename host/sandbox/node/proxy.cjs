// Sends `fetch` through zmcp's proxy. Node does that itself from 22.21 and 24, but the versions in
// Debian and Ubuntu ignore the proxy variables.

/**
 * @typedef {{ hostname: string, port: string, protocol: string, servername?: string }} Origin
 * @typedef {(error: Error | null, socket?: import("node:net").Socket) => void} Connected
 */

/** The symbol under which `fetch` keeps the agent that makes its connections. */
const AGENT = Symbol.for("undici.globalDispatcher.1");

/**
 * Opens a `CONNECT` tunnel to the origin, and starts TLS in it for an HTTPS origin.
 * @param {Origin} origin
 * @param {Connected} done
 */
function connect(origin, done) {
	const isSecure = origin.protocol === "https:";
	const host = origin.hostname.replace(/^\[|\]$/g, "");
	const version = require("node:net").isIP(host);
	const path = `${version === 6 ? `[${host}]` : host}:${origin.port || (isSecure ? 443 : 80)}`;
	const options = {
		method: "CONNECT",
		path,
		headers: { host: path },
		agent: false,
	};
	const request = require("node:http").request(
		process.env.HTTPS_PROXY ?? "",
		options,
	);
	request.once("error", done).once("connect", (response, socket) => {
		if (response.statusCode !== 200) {
			socket.destroy();
			done(new Error(response.statusMessage));
		} else if (isSecure) {
			const servername =
				origin.servername || (version === 0 ? host : undefined);
			const secure = require("node:tls").connect({ socket, host, servername });
			secure.once("error", done);
			secure.once("secureConnect", () => done(null, secure.off("error", done)));
		} else {
			done(null, socket);
		}
	});
	request.end();
}

/** Replaces the agent at the first call, because loading it slows the start of every program. */
function wrapFetch() {
	const ownFetch = globalThis.fetch;
	let hasAgent = false;
	globalThis.fetch = (input, options) => {
		if (!hasAgent) {
			hasAgent = true;
			// Node exports no `Agent`. Using one of the fetch classes makes it create its default one.
			new Headers();
			const Agent = Reflect.get(globalThis, AGENT).constructor;
			Reflect.set(globalThis, AGENT, new Agent({ connect }));
		}
		return ownFetch(input, options);
	};
}

if (
	"fetch" in globalThis &&
	!process.allowedNodeEnvironmentFlags.has("--use-env-proxy")
) {
	wrapFetch();
}
