//! JSON-RPC and MCP messages, MCP's revisions, and JSON Schema, as plain data. It does no I/O.

mod error;
pub mod file_uri;
mod incoming;
mod listing;
mod mirror;
pub mod older;
pub mod outgoing;
mod parse_cost;
mod revision;
pub mod schema;
mod uri_template;

pub use error::{CallError, ErrorKind};
pub use incoming::{
    Incoming, Message, Meta, Notification, Params, Rejection, Request, RequestId, Response, find_id,
};
pub use listing::{About, PromptArgument, PromptSpec, ResourceSpec, TemplateSpec, ToolSpec};
pub use mirror::Mirror;
pub use outgoing::{Content, JsonText, Output, ToolResult};
pub use parse_cost::ParseCost;
pub use revision::{Method, Revision, WebTransport};
pub use uri_template::UriTemplate;
