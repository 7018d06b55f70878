//! The `[limits]` table.

use serde::{Deserialize, Deserializer, de::Error};
use zmcp_common::units::{Count, Size, Timeout};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "message_size")]
    pub message_size: Size,
    #[serde(deserialize_with = "buffered_size")]
    pub buffered_size: Size,
    pub resource_size: Size,
    pub prompt_size: Size,
    pub call_timeout: Timeout,
    /// The most that a tool can give itself, and what one that may run as a task has by default.
    pub longest_call: Timeout,
    pub calls_in_flight: Count,
    /// Without it, only callers with a token are limited.
    pub requests_per_minute: Option<Count>,
    pub input_timeout: Timeout,
    pub open_streams: Count,
    pub shutdown_timeout: Timeout,
    pub connections: Count,
    pub request_timeout: Timeout,
    pub unsent_size: Size,
    pub sessions: Count,
    pub session_lifetime: Timeout,
    pub tasks: Count,
    pub task_size: Size,
    pub task_lifetime: Timeout,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_size: Size::mebibytes(16),
            buffered_size: Size::mebibytes(256),
            resource_size: Size::mebibytes(10),
            prompt_size: Size::mebibytes(1),
            call_timeout: Timeout::seconds(60),
            longest_call: Timeout::seconds(60 * 60),
            calls_in_flight: Count(1024),
            requests_per_minute: None,
            input_timeout: Timeout::seconds(15 * 60),
            open_streams: Count(2048),
            shutdown_timeout: Timeout::seconds(10),
            connections: Count(4096),
            request_timeout: Timeout::seconds(30),
            unsent_size: Size::mebibytes(256),
            sessions: Count(10_000),
            session_lifetime: Timeout::seconds(24 * 60 * 60),
            tasks: Count(1024),
            task_size: Size::mebibytes(64),
            task_lifetime: Timeout::seconds(60 * 60),
        }
    }
}

impl Limits {
    /// Lowers each limit that can change without a restart to its value in `other`, if that is
    /// lower.
    pub(super) fn raise_none_above(&mut self, other: &Self) {
        self.resource_size.0 = self.resource_size.0.min(other.resource_size.0);
        self.prompt_size.0 = self.prompt_size.0.min(other.prompt_size.0);
        self.call_timeout.0 = self.call_timeout.0.min(other.call_timeout.0);
        self.longest_call.0 = self.longest_call.0.min(other.longest_call.0);
        self.input_timeout.0 = self.input_timeout.0.min(other.input_timeout.0);
        self.requests_per_minute = [self.requests_per_minute, other.requests_per_minute]
            .into_iter()
            .flatten()
            .min_by_key(|count| count.0);
    }
}

/// The minimum leaves room for an error that names the limit. The maximum fits in the 32-bit length
/// of a worker frame.
fn message_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let size =
        Some(Size::deserialize(deserializer)?).filter(|size| (1000..=1 << 30).contains(&size.0));
    size.ok_or_else(|| D::Error::custom("write a size from \"1KB\" to \"1GiB\""))
}

/// With less, the server could not parse an ordinary request.
fn buffered_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let size = Some(Size::deserialize(deserializer)?).filter(|size| size.0 >= 1_000_000);
    size.ok_or_else(|| D::Error::custom("write a size of at least \"1MB\""))
}

/// Reads a plugin's `memory`. The minimum allows for what the worker process itself needs.
pub fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let size = Some(Size::deserialize(deserializer)?).filter(|size| size.0 >= 16_000_000);
    size.ok_or_else(|| D::Error::custom("write a size of at least \"16MB\""))
}
