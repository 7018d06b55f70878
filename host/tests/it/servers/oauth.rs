//! Signing in to a remote server. The conformance suite covers the variants of discovery and registration.

use std::{
    collections::HashMap,
    fs,
    sync::{Arc, Mutex},
    thread,
};

use axum::{
    Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use super::{minimal_response, serve_routes};
use crate::support::{Home, Ran, assert_hides, assert_mentions, example};

/// An MCP server that is its own authorization server. Each refresh token works once.
#[derive(Default)]
struct Provider {
    origin: String,
    /// The number in the only access token and the only refresh token that are good.
    generation: usize,
    is_access_token_revoked: bool,
    challenge: String,
    granted: String,
    /// The scope that a tool call needs.
    required: &'static str,
    /// Whether it answers each refresh with an error that says nothing about the token.
    fails_to_refresh: bool,
    sign_ins: usize,
    refreshes: usize,
}

type SharedProvider = Arc<Mutex<Provider>>;

async fn handle(
    State(provider): State<SharedProvider>,
    uri: Uri,
    headers: HeaderMap,
    body: Bytes,
) -> Response {
    let own = &mut *provider.lock().unwrap();
    let form = |text: &[u8]| -> HashMap<String, String> {
        url::form_urlencoded::parse(text).into_owned().collect()
    };
    let json =
        |value: Value| ([("content-type", "application/json")], value.to_string()).into_response();
    let origin = own.origin.clone();
    match uri.path() {
        "/.well-known/oauth-protected-resource/mcp" => json(
            json!({ "resource": format!("{origin}/mcp"), "authorization_servers": [origin], "scopes_supported": ["read"] }),
        ),
        "/.well-known/oauth-authorization-server" => json(json!({
            "issuer": origin,
            "authorization_endpoint": format!("{origin}/authorize"),
            "token_endpoint": format!("{origin}/token"),
            "registration_endpoint": format!("{origin}/register"),
            "code_challenge_methods_supported": ["S256"],
        })),
        "/register" => json(
            json!({ "client_id": "id", "client_secret": "client-secret", "redirect_uris": [] }),
        ),
        "/authorize" => {
            let query = form(uri.query().unwrap().as_bytes());
            (own.challenge, own.granted) =
                (query["code_challenge"].clone(), query["scope"].clone());
            own.sign_ins += 1;
            Redirect::to(&format!(
                "{}?code=c&state={}",
                query["redirect_uri"], query["state"]
            ))
            .into_response()
        }
        "/token" => {
            let form = form(&body);
            if own.fails_to_refresh && form.contains_key("refresh_token") {
                return StatusCode::BAD_GATEWAY.into_response();
            }
            let is_good = match form.get("code_verifier") {
                Some(verifier) => {
                    BASE64_URL_SAFE_NO_PAD.encode(ring::digest::digest(
                        &ring::digest::SHA256,
                        verifier.as_bytes(),
                    )) == own.challenge
                }
                None => form["refresh_token"] == format!("refresh-token-{}", own.generation),
            };
            if !is_good
                || !headers.contains_key("authorization")
                || form["resource"] != format!("{origin}/mcp")
            {
                return (
                    StatusCode::BAD_REQUEST,
                    json(json!({ "error": "invalid_grant" })),
                )
                    .into_response();
            }
            own.refreshes += usize::from(form.contains_key("refresh_token"));
            (own.generation, own.is_access_token_revoked) = (own.generation + 1, false);
            let [access, refresh] =
                ["access", "refresh"].map(|kind| format!("{kind}-token-{}", own.generation));
            json(
                json!({ "access_token": access, "refresh_token": refresh, "token_type": "Bearer", "expires_in": 3600 }),
            )
        }
        "/mcp" => {
            let token = format!("Bearer access-token-{}", own.generation);
            let request: Value = serde_json::from_slice(&body).unwrap_or_default();
            if own.is_access_token_revoked
                || headers
                    .get("authorization")
                    .is_none_or(|given| *given != token)
            {
                (StatusCode::UNAUTHORIZED, [("www-authenticate", "Bearer")]).into_response()
            } else if request["method"] == "tools/call" && !own.granted.contains(own.required) {
                let challenge = format!(
                    "Bearer error=\"insufficient_scope\", scope=\"{}\"",
                    own.required
                );
                (StatusCode::FORBIDDEN, [("www-authenticate", challenge)]).into_response()
            } else if request["id"].is_null() {
                StatusCode::ACCEPTED.into_response()
            } else {
                minimal_response(&request, &format!("for {token}")).into_response()
            }
        }
        _ => StatusCode::NOT_FOUND.into_response(),
    }
}

/// Returns a provider and its URL.
fn provider() -> (SharedProvider, String) {
    let provider = SharedProvider::default();
    let origin = serve_routes(|_| Router::new().fallback(handle).with_state(provider.clone()));
    provider.lock().unwrap().origin.clone_from(&origin);
    (provider, origin + "/mcp")
}

fn with_browser(home: &Home, arguments: &[&str]) -> Ran {
    Ran::of(
        home.command()
            .env("BROWSER", example("browser"))
            .args(arguments),
        "",
    )
}

fn signed_in(url: &str) -> Home {
    let home = Home::new();
    let added = with_browser(&home, &["add", "--url", url, "--name", "shop"]).output();
    assert_mentions(&added, &["[upstreams.shop]", "remote()"]);
    home
}

#[test]
fn serving_never_opens_a_browser_and_takes_up_a_later_login() {
    let (provider, url) = provider();
    let home = Home::new();
    let added = home.run(&["add", "--url", &url, "--name", "shop"]);
    assert_mentions(&added.stderr, &["zmcp login shop"]);
    added.output();
    let mut client = crate::support::Client::start(
        home.command().env("BROWSER", example("browser")),
        crate::support::LATEST,
    );
    client.wait_for_log("zmcp login shop");
    assert_eq!(provider.lock().unwrap().sign_ins, 0);

    assert_mentions(
        &with_browser(&home, &["login", "shop"]).output(),
        &["Signed in to `shop`. Tools: 1."],
    );
    client.wait_for_tools(&["remote"]);
    assert_eq!(client.text("remote", json!({})), "for Bearer [hidden]");
    assert_hides(
        &(client.finish() + &home.config_text()),
        &["access-token", "refresh-token", "client-secret"],
    );
    assert_eq!(provider.lock().unwrap().sign_ins, 1);
}

#[test]
fn several_processes_share_one_refresh() {
    let (provider, url) = provider();
    let home = signed_in(&url);
    let mut clients: Vec<_> = (0..4).map(|_| home.serve()).collect();
    for round in 0..3 {
        thread::scope(|scope| {
            for client in &mut clients {
                scope.spawn(|| client.text("remote", json!({})));
            }
        });
        let own = &mut *provider.lock().unwrap();
        assert_eq!((own.refreshes, own.sign_ins), (round, 1));
        own.is_access_token_revoked = true;
    }
}

#[test]
fn a_call_that_needs_more_scopes_or_a_new_sign_in_names_the_command() {
    let (provider, url) = provider();
    let home = signed_in(&url);
    let mut client = home.serve();
    let breakages: [fn(&mut Provider); 2] =
        [|own| own.required = "write", |own| own.generation += 1];
    for break_it in breakages {
        break_it(&mut provider.lock().unwrap());
        assert_mentions(
            &client.error("remote", json!({})),
            &["did not run", "`zmcp login shop`"],
        );
        with_browser(&home, &["login", "shop"]).output();
        assert_eq!(provider.lock().unwrap().granted, "read write");
        client.text("remote", json!({}));
    }
}

#[test]
fn a_client_command_signs_in_only_where_a_browser_can_be_opened() {
    let (provider, url) = provider();
    let (home, call) = (Home::new(), ["call", "remote", "--url", &url]);
    assert_mentions(&home.run(&call).error(), &["401", "BROWSER"]);
    with_browser(&home, &call).output();
    home.run(&call).output();
    assert_eq!(provider.lock().unwrap().sign_ins, 1);
    assert_mentions(&home.run(&["logout", &url]).output(), &["deleted"]);
    home.run(&call).error();
}

#[test]
fn tokens_are_private_and_version_1_of_their_file_stays_readable() {
    let (provider, url) = provider();
    let home = signed_in(&url);
    let hash = ring::digest::digest(&ring::digest::SHA256, url.as_bytes());
    let name: String = hash.as_ref()[..16]
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect();
    let file = home
        .secret_store()
        .with_file_name("oauth")
        .join(name + ".json");
    #[cfg(unix)]
    assert_eq!(crate::support::mode(&file), 0o600);
    let expired = json!({
        "version": 1,
        "issuer": url.trim_end_matches("/mcp"),
        "client_id": "id",
        "client_secret": "client-secret",
        "access_token": "an-old-one",
        "refresh_token": "refresh-token-1",
        "expires_at": 1,
        "scopes": ["read"],
    });
    fs::write(&file, expired.to_string()).unwrap();
    home.run(&["call", "remote"]).output();
    assert_eq!(provider.lock().unwrap().refreshes, 1);
    fs::write(&file, r#"{"version": 2}"#).unwrap();
    assert_mentions(&home.run(&["check"]).stdout, &["upgrade zmcp"]);
}

#[test]
fn a_running_server_follows_a_logout_and_a_login_cures_a_refresh_that_fails() {
    let (provider, url) = provider();
    let home = signed_in(&url);
    let mut client = home.serve();
    client.text("remote", json!({}));
    {
        let own = &mut *provider.lock().unwrap();
        (own.fails_to_refresh, own.is_access_token_revoked) = (true, true);
    }
    assert_mentions(&home.run(&["check"]).stdout, &["zmcp login"]);
    with_browser(&home, &["login", "shop"]).output();
    client.text("remote", json!({}));
    home.run(&["logout", "shop"]).output();
    assert_mentions(&client.error("remote", json!({})), &["`zmcp login shop`"]);
}
