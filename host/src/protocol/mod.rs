//! The messages that zmcp exchanges, as plain data: JSON-RPC and MCP with clients, frames with
//! workers.

mod caller;
mod error;
pub mod frame;
mod incoming;
mod json_text;
mod lines;
mod listing;
mod meta;
mod mirror;
mod outgoing;
mod params;
mod revision;
mod uri_template;

pub use caller::{Caller, Identity};
pub use error::{Code, RpcError};
pub use incoming::{Incoming, Message, Notification, Rejection, Request, RequestId, Response};
pub use json_text::{JsonText, PluginReply};
pub use lines::{Line, Lines};
pub use listing::{About, PromptArgument, PromptSpec, ResourceSpec, TemplateSpec, ToolSpec};
pub use meta::Meta;
pub use mirror::Mirror;
pub use outgoing::{Content, Reply, ToolResult, notification, request};
pub use params::Params;
pub use revision::Revision;
pub use uri_template::UriTemplate;
