// How to run each real client headless against the mock model. Each has:
//
//   program    its file among the installed packages
//   variables  its environment, given the model's URL
//   files      what its home must hold, given the model's URL
//   addUrl     the arguments with which it registers a server over HTTP
//   ask        the arguments with which it answers one question, and may call zmcp's tools
//
// The last two pin what docs/clients.md says of it:
//
//   losses          the kinds of result that it does not pass on to the mock model
//   followsChanges  whether it lists the tools again when zmcp says that they have changed

const KEY = "made-up";
const QUESTION = "Call the tools.";
const SYSTEM = `linux-${process.arch}`;

export const CLIENTS = {
	"claude-code": {
		program: `@anthropic-ai/claude-code-${SYSTEM}/claude`,
		variables: (model) => ({
			ANTHROPIC_API_KEY: KEY,
			ANTHROPIC_BASE_URL: model,
			CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
			ENABLE_TOOL_SEARCH: "false",
		}),
		addUrl: (url) => [
			"mcp",
			"add",
			"--scope",
			"user",
			"--transport",
			"http",
			"zmcp",
			url,
		],
		ask: ["--print", QUESTION, "--allowedTools", "mcp__zmcp"],
		losses: ["audio"],
		followsChanges: true,
	},
	codex: {
		program: ".bin/codex",
		variables: () => ({ MOCK_KEY: KEY }),
		files: (model) => ({
			".codex/config.toml": `
				model = "mock"
				model_provider = "mock"
				model_providers.mock = { name = "mock", base_url = "${model}/v1", env_key = "MOCK_KEY" }
				analytics.enabled = false
				check_for_update_on_startup = false
				features = { apps = false, plugins = false, remote_plugin = false }
			`,
		}),
		addUrl: (url) => ["mcp", "add", "zmcp", "--url", url],
		ask: [
			"exec",
			"--skip-git-repo-check",
			"-c",
			'mcp_servers.zmcp.default_tools_approval_mode="approve"',
			QUESTION,
		],
		losses: ["audio"],
		followsChanges: false,
	},
	copilot: {
		program: `@github/copilot-${SYSTEM}/copilot`,
		variables: (model) => ({
			COPILOT_AUTO_UPDATE: "false",
			COPILOT_MODEL: "mock",
			COPILOT_OFFLINE: "true",
			COPILOT_PROVIDER_API_KEY: KEY,
			COPILOT_PROVIDER_BASE_URL: `${model}/v1`,
		}),
		addUrl: (url) => ["mcp", "add", "--transport", "http", "zmcp", url],
		ask: ["--prompt", QUESTION, "--allow-tool", "zmcp"],
		losses: ["image", "audio", "link"],
		followsChanges: true,
	},
	gemini: {
		program: ".bin/gemini",
		variables: (model) => ({
			GEMINI_API_KEY: KEY,
			GEMINI_CLI_TRUST_WORKSPACE: "true",
			GOOGLE_GEMINI_BASE_URL: model,
		}),
		files: () => ({
			".gemini/settings.json": JSON.stringify({
				general: {
					enableAutoUpdate: false,
					enableAutoUpdateNotification: false,
				},
				privacy: { usageStatisticsEnabled: false },
				security: { auth: { selectedType: "gemini-api-key" } },
			}),
		}),
		addUrl: (url) => [
			"mcp",
			"add",
			"--scope",
			"user",
			"--transport",
			"http",
			"zmcp",
			url,
		],
		ask: [
			"--model",
			"gemini-2.5-flash",
			"--approval-mode",
			"yolo",
			"--prompt",
			QUESTION,
		],
		losses: ["audio"],
		followsChanges: true,
	},
	opencode: {
		program: `opencode-${SYSTEM}/bin/opencode`,
		variables: () => ({
			OPENCODE_DISABLE_AUTOUPDATE: "1",
			OPENCODE_DISABLE_DEFAULT_PLUGINS: "1",
			OPENCODE_DISABLE_LSP_DOWNLOAD: "1",
			OPENCODE_DISABLE_MODELS_FETCH: "1",
		}),
		files: (model) => ({
			".config/opencode/opencode.json": JSON.stringify({
				model: "mock/mock",
				provider: {
					mock: {
						npm: "@ai-sdk/openai-compatible",
						options: { apiKey: KEY, baseURL: `${model}/v1` },
						models: {
							mock: {
								modalities: { input: ["text", "image"], output: ["text"] },
							},
						},
					},
				},
				share: "disabled",
			}),
		}),
		addUrl: (url) => ["mcp", "add", "zmcp", "--url", url],
		ask: ["run", "--pure", QUESTION],
		losses: ["audio", "link"],
		followsChanges: true,
	},
};
