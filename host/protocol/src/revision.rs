//! The revisions of MCP, and what each one has.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Revision {
    #[serde(rename = "2024-11-05")]
    V2024_11_05,
    #[serde(rename = "2025-03-26")]
    V2025_03_26,
    #[serde(rename = "2025-06-18")]
    V2025_06_18,
    #[serde(rename = "2025-11-25")]
    V2025_11_25,
    #[serde(rename = "2026-07-28")]
    V2026_07_28,
}

impl Revision {
    pub const LATEST: Self = Self::V2026_07_28;
    pub const LATEST_WITH_HANDSHAKE: Self = Self::V2025_11_25;
    pub const ALL: [Self; 5] = [
        Self::V2026_07_28,
        Self::V2025_11_25,
        Self::V2025_06_18,
        Self::V2025_03_26,
        Self::V2024_11_05,
    ];

    pub fn parse(date: &str) -> Option<Self> {
        Self::deserialize(serde::de::value::StrDeserializer::<serde::de::value::Error>::new(date))
            .ok()
    }

    pub fn has_handshake(self) -> bool {
        self <= Self::LATEST_WITH_HANDSHAKE
    }

    pub fn has_batches(self) -> bool {
        self == Self::V2025_03_26
    }

    pub fn has_tool_hints(self) -> bool {
        self >= Self::V2025_03_26
    }

    pub fn has_audio(self) -> bool {
        self >= Self::V2025_03_26
    }

    pub fn has_elicitation_ids(self) -> bool {
        self == Self::V2025_11_25
    }

    pub fn has_links(self) -> bool {
        self >= Self::V2025_06_18
    }

    pub fn has_structured_content(self) -> bool {
        self >= Self::V2025_06_18
    }

    /// Whether an error may omit its `id`. Earlier revisions send `null`, as in JSON-RPC.
    pub fn has_errors_without_id(self) -> bool {
        self >= Self::V2025_11_25
    }
}

/// The methods that the server answers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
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
    ReadDirectory,
    ListSkills,
    GetSkill,
    GetTask,
    UpdateTask,
    CancelTask,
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
            "resources/directory/read" => Self::ReadDirectory,
            "skills/list" => Self::ListSkills,
            "skills/get" => Self::GetSkill,
            "tasks/get" => Self::GetTask,
            "tasks/update" => Self::UpdateTask,
            "tasks/cancel" => Self::CancelTask,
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
            Self::Discover | Self::Listen | Self::GetTask | Self::UpdateTask | Self::CancelTask => {
                !revision.has_handshake()
            }
            Self::Initialize
            | Self::Ping
            | Self::Subscribe
            | Self::Unsubscribe
            | Self::SetLogLevel => revision.has_handshake(),
            _ => true,
        }
    }

    pub fn may_precede_handshake(self) -> bool {
        matches!(self, Self::Initialize | Self::Ping)
    }
}

/// The two HTTP transports. `Sse` is the one of 2024-11-05.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum WebTransport {
    StreamableHttp,
    Sse,
}
