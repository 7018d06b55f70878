//! Tokens that an identity provider has signed, and how a client learns where to get one.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
    thread,
    time::SystemTime,
};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use reqwest::Method;
use ring::{
    hmac,
    signature::{Ed25519KeyPair, KeyPair},
};
use serde_json::{Value, json};

use crate::{
    auth::list_status,
    support::{
        Home, HttpServer, assert_mentions,
        http::{HttpClient, request},
        text,
    },
};

const AUDIENCE: &str = "https://mcp.example.test/mcp";

/// An issuer with one Ed25519 key at a time, each named by the byte that it is made of.
struct Issuer {
    address: String,
    published: Arc<Mutex<Value>>,
}

fn key(byte: u8) -> Ed25519KeyPair {
    Ed25519KeyPair::from_seed_unchecked(&[byte; 32]).unwrap()
}

fn get_current_timestamp() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

fn signed<S: AsRef<[u8]>>(header: Value, claims: Value, sign: impl Fn(&[u8]) -> S) -> String {
    let message = [header, claims]
        .map(|part| BASE64.encode(part.to_string()))
        .join(".");
    format!("{message}.{}", BASE64.encode(sign(message.as_bytes())))
}

fn claims(changes: Value) -> Value {
    let mut claims = json!({ "iss": "https://id.example.test", "aud": AUDIENCE, "sub": "user-j", "org": "tenant-j", "scope": "a b", "exp": get_current_timestamp() + 600 });
    claims
        .as_object_mut()
        .unwrap()
        .extend(changes.as_object().unwrap().clone());
    claims
        .as_object_mut()
        .unwrap()
        .retain(|_, value| !value.is_null());
    claims
}

fn jwt(byte: u8, changes: Value) -> String {
    let header = json!({ "alg": "EdDSA", "kid": byte.to_string() });
    signed(header, claims(changes), |message| key(byte).sign(message))
}

impl Issuer {
    fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let issuer = Self {
            address: listener.local_addr().unwrap().to_string(),
            published: Arc::default(),
        };
        let published = issuer.published.clone();
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                BufReader::new(&stream)
                    .lines()
                    .find(|line| line.as_ref().is_ok_and(String::is_empty));
                let _ = write!(
                    stream,
                    "HTTP/1.0 200 OK\r\n\r\n{}",
                    published.lock().unwrap()
                );
            }
        });
        issuer
    }

    fn publish(&self, byte: u8) {
        let jwk = json!({ "kty": "OKP", "crv": "Ed25519", "alg": "EdDSA", "kid": byte.to_string(), "x": BASE64.encode(key(byte).public_key()) });
        *self.published.lock().unwrap() =
            json!({ "keys": [{ "kty": "future" }, { "kty": "oct", "k": "c2hhcmVk" }, jwk] });
    }

    fn serve(&self, home: &Home) -> HttpServer {
        self.serve_with(home, &format!("audience = '{AUDIENCE}'"))
    }

    fn serve_with(&self, home: &Home, keys: &str) -> HttpServer {
        let table = format!(
            "[auth.jwt]\nissuer = 'https://id.example.test'\njwks_url = 'http://{}'\ntenant_claim = 'org'\n{keys}",
            self.address
        );
        home.configure(&[&table, "[plugins.faulty]\nscopes = ['b']"])
            .serve_http()
    }
}

#[test]
fn a_jwt_is_checked_and_its_caller_reaches_the_plugin() {
    let (home, issuer) = (Home::with(&["faulty"]), Issuer::start());
    issuer.publish(1);
    let server = issuer.serve(&home);
    let reply = server
        .with_token(&jwt(1, json!({})))
        .call("status", json!({}))
        .send()
        .json(200);
    let caller = serde_json::from_str::<Value>(&text(&reply["result"])).unwrap()["caller"].take();
    assert_eq!(
        [
            &caller["id"],
            &caller["tenant"],
            &caller["scopes"][1],
            &caller["claims"]["aud"]
        ],
        ["user-j", "tenant-j", "b", AUDIENCE]
    );
    let now = get_current_timestamp();
    let shared_secret = signed(json!({ "alg": "HS256" }), claims(json!({})), |message| {
        hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, b"shared"), message)
    });
    let good = jwt(1, json!({}));
    let ((signed, _), body) = (
        good.rsplit_once('.').unwrap(),
        good.split('.').nth(1).unwrap(),
    );
    for (token, reason) in [
        (jwt(1, json!({ "exp": now - 30 })), "expired"),
        (jwt(1, json!({ "nbf": now + 300 })), "not valid yet"),
        (
            jwt(1, json!({ "iss": "https://other.example.test" })),
            "another issuer",
        ),
        (jwt(1, json!({ "aud": "other" })), "another audience"),
        (jwt(1, json!({ "aud": null })), "lacks"),
        (jwt(1, json!({ "exp": null })), "lacks"),
        (jwt(1, json!({ "sub": "" })), "no subject"),
        (
            format!("{signed}.{}", jwt(2, json!({})).rsplit('.').next().unwrap()),
            "not signed",
        ),
        (shared_secret, "algorithm"),
        (format!("eyJhbGciOiJub25lIn0.{body}."), "not a signed JWT"),
    ] {
        let refused = server.with_token(&token).call("status", json!({})).send();
        assert_eq!(refused.status, 401);
        assert_mentions(
            &refused.header("www-authenticate"),
            &["invalid_token", reason],
        );
    }
}

#[test]
fn rotated_keys_are_fetched_and_a_client_is_told_where_to_get_a_token() {
    let (home, issuer) = (Home::with(&["faulty"]), Issuer::start());
    let server = issuer.serve(&home);
    let status = |byte| list_status(&server.with_token(&jwt(byte, json!({}))));
    assert_eq!(status(1), 503);
    issuer.publish(1);
    assert_eq!([status(1), status(2)], [200, 401]);
    issuer.publish(2);
    assert_eq!([status(2), status(1)], [200, 401]);

    let path = "/.well-known/oauth-protected-resource";
    let pointer = format!("resource_metadata=\"http://{}{path}\"", server.address);
    assert_mentions(
        &server
            .call("status", json!({}))
            .send()
            .header("www-authenticate"),
        &[&pointer],
    );
    let unscoped = server
        .with_token(&jwt(2, json!({ "scope": "a" })))
        .call("status", json!({}))
        .send();
    assert_mentions(
        &unscoped.header("www-authenticate"),
        &["insufficient_scope", &pointer],
    );
    for path in [path.to_owned(), format!("{path}/mcp")] {
        let metadata: Value = server
            .draft(Method::GET, &path)
            .send()
            .text()
            .parse()
            .unwrap();
        assert_eq!(
            [
                &metadata["resource"],
                &metadata["authorization_servers"][0],
                &metadata["scopes_supported"][0]
            ],
            [AUDIENCE, "https://id.example.test", "b"]
        );
    }
}

#[test]
fn discovery_from_sse_names_that_url_and_its_tokens_work_only_there() {
    let (home, issuer) = (Home::with(&["faulty"]), Issuer::start());
    issuer.publish(1);
    let keys = "audience = 'https://localhost/tools/mcp'";
    let server = issuer.serve_with(&home, keys);
    let get = |client: &HttpClient, path: &str| {
        client
            .draft(Method::GET, path)
            .header("host", "localhost")
            .send()
    };
    let path = "/.well-known/oauth-protected-resource/sse";
    assert_mentions(
        &get(&server, "/sse").header("www-authenticate"),
        &[
            "scope=\"b\"",
            &format!("resource_metadata=\"https://localhost/tools{path}\""),
        ],
    );
    let metadata: Value = get(&server, path).text().parse().unwrap();
    assert_eq!(metadata["resource"], "https://localhost/tools/sse");

    let client = server.with_token(&jwt(1, json!({ "aud": metadata["resource"] })));
    let mut stream = get(&client, "/sse");
    let posted = client.post(&stream.data().unwrap(), request("ping", json!({})));
    assert_eq!([posted.send().status, list_status(&client)], [202, 401]);
}

#[test]
fn entra_is_asked_for_other_scopes_than_are_checked_and_its_roles_can_count() {
    let (home, issuer) = (Home::with(&["faulty"]), Issuer::start());
    issuer.publish(1);
    let with_role = jwt(1, json!({ "scope": null, "roles": ["b"] }));
    let call = |client: &HttpClient| client.call("status", json!({})).send();
    assert_eq!(
        call(&issuer.serve(&home).with_token(&with_role)).status,
        403
    );

    let keys = "scope_claims = ['scp', 'roles']\nadvertised_scopes = ['api://APP/b']";
    let server = issuer.serve_with(&home, &format!("audience = '{AUDIENCE}'\n{keys}"));
    assert_eq!(call(&server.with_token(&with_role)).status, 200);
    assert_eq!(
        call(&server.with_token(&jwt(1, json!({ "scp": "b" })))).status,
        200
    );
    for (client, status) in [
        (&*server, 401),
        (&server.with_token(&jwt(1, json!({}))), 403),
    ] {
        let refused = call(client);
        assert_eq!(refused.status, status);
        assert_mentions(
            &refused.header("www-authenticate"),
            &["scope=\"api://APP/b\""],
        );
    }
    let metadata = server.draft(Method::GET, "/.well-known/oauth-protected-resource");
    assert_mentions(
        &metadata.send().text(),
        &[r#""scopes_supported":["api://APP/b"]"#],
    );
}

#[test]
fn cognitos_access_token_is_accepted_and_no_id_token_is() {
    let (home, issuer) = (Home::with(&["faulty"]), Issuer::start());
    issuer.publish(1);
    let server = issuer.serve_with(&home, "audience = 'app'");
    for (claims, status) in [
        (
            json!({ "aud": null, "token_use": "access", "client_id": "app" }),
            200,
        ),
        (
            json!({ "aud": null, "token_use": "access", "client_id": "other" }),
            401,
        ),
        (
            json!({ "aud": "other", "token_use": "access", "client_id": "app" }),
            401,
        ),
        (
            json!({ "aud": 7, "token_use": "access", "client_id": "app" }),
            401,
        ),
        (json!({ "aud": null, "client_id": "app" }), 401),
        (json!({ "aud": "app", "token_use": "id" }), 401),
        (json!({ "aud": "app", "typ": "ID" }), 401),
    ] {
        let client = server.with_token(&jwt(1, claims.clone()));
        assert_eq!(list_status(&client), status, "{claims}");
    }
}

#[test]
fn a_jwts_streams_end_when_it_expires() {
    let (home, issuer) = (Home::new(), Issuer::start());
    issuer.publish(1);
    let server = issuer.serve(&home);
    let expiry = get_current_timestamp() + 3;
    let streams =
        crate::revocation::open_streams(&server.with_token(&jwt(1, json!({ "exp": expiry }))));
    crate::revocation::assert_ended(streams);
    assert!(get_current_timestamp() >= expiry);
}

/// The tokens were signed with Node's crypto module, by keys that were then thrown away.
#[test]
fn each_rsa_and_ecdsa_algorithm_is_verified() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/jwts.json")).unwrap();
    let (home, issuer) = (Home::new(), Issuer::start());
    let server = issuer.serve(&home);
    *issuer.published.lock().unwrap() = json!({ "keys": fixture["keys"] });
    let status = |token: &str| {
        server
            .with_token(token)
            .stateless("tools/list", json!({}))
            .send()
            .status
    };
    let forged_claims = BASE64.encode(claims(json!({ "sub": "admin" })).to_string());
    thread::scope(|scope| {
        for (algorithm, token) in fixture["tokens"].as_object().unwrap() {
            let mut parts: Vec<&str> = token.as_str().unwrap().split('.').collect();
            assert_eq!(status(&parts.join(".")), 200, "{algorithm}");
            parts[1] = &forged_claims;
            // Together, since each waits for the keys to be fetched again.
            scope.spawn(move || assert_eq!(status(&parts.join(".")), 401, "{algorithm}"));
        }
    });
}
