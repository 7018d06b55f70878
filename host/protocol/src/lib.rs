//! JSON-RPC and MCP messages, MCP's revisions, and JSON Schema, as plain data. It does no I/O.

pub mod apps;
mod error;
pub mod file_uri;
pub mod gemini;
mod incoming;
mod input_required;
mod listing;
mod mirror;
mod oauth;
pub mod older;
pub mod outgoing;
mod parse_cost;
mod revision;
pub mod schema;
pub mod skills;
mod surrogates;
pub mod tasks;
pub mod typed_words;
mod uri_template;

pub use error::{CallError, ErrorKind};
pub use incoming::{
    Incoming, Message, Meta, Notification, Params, Rejection, Request, RequestId, Response, find_id,
};
pub use input_required::{InputRequired, is_url_elicitation, require_capabilities};
pub use listing::{About, PromptArgument, PromptSpec, ResourceSpec, TemplateSpec, ToolSpec};
pub use mirror::Mirror;
pub use oauth::OAuthClient;
pub use outgoing::{Content, JsonText, Members, Output, ToolResult};
pub use parse_cost::ParseCost;
pub use revision::{Method, Revision, WebTransport};
pub use surrogates::well_formed;
pub use uri_template::UriTemplate;
