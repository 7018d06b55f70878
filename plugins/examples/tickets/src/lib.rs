//! Shows how to wrap an HTTP API, with a stored secret that can go to only one host.
//!
//! ```sh
//! zmcp add plugins/examples/tickets
//! zmcp secret set TICKETS_TOKEN
//! zmcp call list_tickets status=open
//! ```
//!
//! The API is fictional. To use a mock of it, put this in `zmcp.toml` first:
//!
//! ```toml
//! [plugins.tickets]
//! network = ["127.0.0.1:8080"]
//!
//! [plugins.tickets.settings]
//! base_url = "http://127.0.0.1:8080"
//! ```

use std::{env, error::Error, sync::LazyLock, time::Duration};

use ureq::Agent;
use zmcp_plugin_api::{Context, Needs, Settings, Value, json, plugin, tool};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Config {
    /// The API's address. Another host must also be listed in the plugin's `network`.
    #[serde(default = "default_base_url")]
    base_url: String,
}

fn default_base_url() -> String {
    "https://api.tickets.example".to_owned()
}

// One agent lets calls share connections. It finds the sandbox's proxy in the environment.
static AGENT: LazyLock<Agent> = LazyLock::new(|| {
    Agent::config_builder()
        // The body of an error usually tells the model what to correct.
        .http_status_as_error(false)
        .timeout_global(Some(Duration::from_secs(30)))
        .build()
        .new_agent()
});

/// Lists tickets.
#[tool(read_only, open_world)]
fn list_tickets(
    /// Only tickets with this status, such as `open` or `closed`.
    status: Option<String>,
    context: &Context,
) -> Result<Value> {
    let request = AGENT
        .get(url(context, "tickets")?)
        .query_pairs(status.map(|status| ("status", status)));
    read(request.header("Authorization", bearer()?).call())
}

/// Returns one ticket in full.
#[tool(read_only, open_world)]
fn get_ticket(
    /// The ticket's number, as `list_tickets` shows it.
    id: u64,
    context: &Context,
) -> Result<Value> {
    // The id is a number because a string such as `../users` could lead to another endpoint.
    let request = AGENT.get(url(context, &format!("tickets/{id}"))?);
    read(request.header("Authorization", bearer()?).call())
}

/// Creates a ticket, and returns it.
#[tool(destructive = false, open_world)]
fn create_ticket(
    /// A summary in one line.
    #[schemars(length(min = 1))]
    title: String,
    /// The details.
    #[arg(default)]
    description: String,
    context: &Context,
) -> Result<Value> {
    let ticket = json!({ "title": title, "description": description });
    let request = AGENT.post(url(context, "tickets")?);
    read(request.header("Authorization", bearer()?).send_json(ticket))
}

fn url(context: &Context, path: &str) -> Result<String> {
    let base_url = context.settings::<Config>()?.base_url;
    Ok(format!("{}/{path}", base_url.trim_end_matches('/')))
}

fn bearer() -> Result<String> {
    let missing = "there is no API key; ask the user to run `zmcp secret set TICKETS_TOKEN`";
    Ok(format!(
        "Bearer {}",
        env::var("TICKETS_TOKEN").map_err(|_| missing)?
    ))
}

fn read(
    response: std::result::Result<ureq::http::Response<ureq::Body>, ureq::Error>,
) -> Result<Value> {
    let mut response =
        response.map_err(|error| format!("the tickets API did not answer: {error}"))?;
    let status = response.status();
    if status.is_success() {
        let not_json =
            |error| format!("the tickets API answered {status}, but not with JSON: {error}");
        return Ok(response.body_mut().read_json().map_err(not_json)?);
    }
    let hint = match status.as_u16() {
        401 => "Ask the user to store a valid key with `zmcp secret set TICKETS_TOKEN`.",
        404 => "Call `list_tickets` to see which tickets exist.",
        429 | 500.. => "Try again later, but first check whether a new ticket was created anyway.",
        _ => "",
    };
    let body = response.body_mut().read_to_string().unwrap_or_default();
    Err(
        format!("the tickets API answered {status}: {body:.500}\n{hint}")
            .trim_end()
            .into(),
    )
}

plugin!(
    tools = [list_tickets, get_ticket, create_ticket],
    needs = Needs::new()
        .host("api.tickets.example")
        .env("TICKETS_TOKEN"),
    settings = Settings::of::<Config>(),
);

#[test]
fn an_id_cannot_lead_to_another_endpoint() {
    let settings = json!({ "base_url": "" });
    let plugin = zmcp_plugin_api::TestPlugin::load().with_settings(settings);
    let error = plugin.call("get_ticket", json!({ "id": "../users" }));
    assert!(error.unwrap_err().contains("invalid type"));
}
