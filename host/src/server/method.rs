//! The methods that the server answers, and the revisions that have each.

use crate::protocol::Revision;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize)]
pub enum Method {
    Discover,
    Initialize,
    Ping,
    ListTools,
    CallTool,
    ListPrompts,
    GetPrompt,
    ListResources,
    ListTemplates,
    ReadResource,
    Complete,
    Listen,
    Subscribe,
    Unsubscribe,
    SetLogLevel,
}

impl Method {
    pub fn parse(name: &str) -> Option<Self> {
        Some(match name {
            "server/discover" => Self::Discover,
            "initialize" => Self::Initialize,
            "ping" => Self::Ping,
            "tools/list" => Self::ListTools,
            "tools/call" => Self::CallTool,
            "prompts/list" => Self::ListPrompts,
            "prompts/get" => Self::GetPrompt,
            "resources/list" => Self::ListResources,
            "resources/templates/list" => Self::ListTemplates,
            "resources/read" => Self::ReadResource,
            "completion/complete" => Self::Complete,
            "subscriptions/listen" => Self::Listen,
            "resources/subscribe" => Self::Subscribe,
            "resources/unsubscribe" => Self::Unsubscribe,
            "logging/setLevel" => Self::SetLogLevel,
            _ => return None,
        })
    }

    pub fn exists_in(self, revision: Revision) -> bool {
        match self {
            Self::Discover | Self::Listen => !revision.has_handshake(),
            Self::Initialize
            | Self::Ping
            | Self::Subscribe
            | Self::Unsubscribe
            | Self::SetLogLevel => revision.has_handshake(),
            _ => true,
        }
    }

    pub fn may_reach_a_source(self) -> bool {
        matches!(
            self,
            Self::CallTool | Self::GetPrompt | Self::ReadResource | Self::Complete
        )
    }

    pub fn may_precede_handshake(self) -> bool {
        matches!(self, Self::Initialize | Self::Ping)
    }
}
