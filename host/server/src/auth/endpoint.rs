//! The two URLs at which a client can connect, each of which is a resource of its own in OAuth.

use zmcp_config::{JwtConfig, web_url};

#[derive(Clone, Copy, PartialEq)]
pub enum Endpoint {
    Mcp,
    Sse,
}

impl Endpoint {
    pub fn path(self) -> &'static str {
        match self {
            Self::Mcp => "/mcp",
            Self::Sse => "/sse",
        }
    }

    /// Returns the URL under which both are served, if the audience is the URL of `/mcp`.
    pub fn public_base(config: &JwtConfig) -> Option<&str> {
        let base = (config.audience.trim_end_matches('/')).strip_suffix(Self::Mcp.path())?;
        web_url(base).is_ok().then_some(base)
    }

    /// Returns the audience that a client of this endpoint asks its issuer for.
    pub fn audience(self, config: &JwtConfig) -> String {
        match Self::public_base(config).filter(|_| self == Self::Sse) {
            Some(base) => format!("{base}{}", self.path()),
            None => config.audience.clone(),
        }
    }
}
