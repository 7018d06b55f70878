//! How a client identifies itself to an authorization server.

use serde::Deserialize;

/// With none of the first three fields, the client registers itself.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct OAuthClient {
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// The URL of a Client ID Metadata Document, for a server that takes those.
    pub client_metadata_url: Option<String>,
    /// The scopes to ask for, in place of those that the server suggests.
    pub scopes: Vec<String>,
    /// The loopback port of the redirect URI, for a provider that wants a fixed one.
    pub port: Option<u16>,
}
