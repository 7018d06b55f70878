//! The `[limits]` table, and the sizes and durations that it is written in.

use std::{fmt, num::NonZeroU32, time::Duration};

use bytesize::{ByteSize, GIB, MIB};
use serde::{Deserialize, Deserializer, de::Error};

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    #[serde(deserialize_with = "message_size")]
    pub message_size: Size,
    pub resource_size: Size,
    pub prompt_size: Size,
    pub call_timeout: Timeout,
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
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            message_size: Size(16 * MIB),
            resource_size: Size(10 * MIB),
            prompt_size: Size(MIB),
            call_timeout: Timeout::seconds(60),
            calls_in_flight: Count(1024),
            requests_per_minute: None,
            input_timeout: Timeout::seconds(15 * 60),
            open_streams: Count(2048),
            shutdown_timeout: Timeout::seconds(10),
            connections: Count(4096),
            request_timeout: Timeout::seconds(30),
            unsent_size: Size(64 * MIB),
            sessions: Count(10_000),
            session_lifetime: Timeout::seconds(24 * 60 * 60),
        }
    }
}

impl Limits {
    /// Gives each limit that can change while the server runs the lower of its two values.
    pub(super) fn raise_none_above(&mut self, other: &Self) {
        self.resource_size.0 = self.resource_size.0.min(other.resource_size.0);
        self.prompt_size.0 = self.prompt_size.0.min(other.prompt_size.0);
        self.call_timeout.0 = self.call_timeout.0.min(other.call_timeout.0);
        self.input_timeout.0 = self.input_timeout.0.min(other.input_timeout.0);
        self.requests_per_minute = [self.requests_per_minute, other.requests_per_minute]
            .into_iter()
            .flatten()
            .min_by_key(|count| count.0);
    }
}

/// Written as `"10MiB"`, or as a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(u64);

impl Size {
    pub const PLUGIN_MEMORY: Self = Self(2 * GIB);

    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }

    /// Ends a sentence about something that is past this size, which `limits.{key}` sets.
    pub fn exceeded(self, key: &str) -> String {
        format!("is larger than the limit of {self} (`limits.{key}` in zmcp.toml)")
    }
}

impl fmt::Display for Size {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&ByteSize(self.0).to_string().replace(".0 ", " "))
    }
}

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = match toml::Value::deserialize(deserializer)? {
            toml::Value::Integer(bytes) => u64::try_from(bytes).ok(),
            toml::Value::String(text) => text.parse().ok().map(|ByteSize(bytes)| bytes),
            _ => None,
        };
        let size = bytes
            .filter(|bytes| (1..u64::MAX).contains(bytes))
            .map(Self);
        size.ok_or_else(|| D::Error::custom("write a size above zero, such as \"10MiB\""))
    }
}

/// An error that names the limit must fit, and so must a worker frame's 32-bit length.
fn message_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let size = Some(Size::deserialize(deserializer)?).filter(|size| (1000..=GIB).contains(&size.0));
    size.ok_or_else(|| D::Error::custom("write a size from \"1KB\" to \"1GiB\""))
}

/// A worker needs some before the plugin takes any.
pub fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Size, D::Error> {
    let size = Some(Size::deserialize(deserializer)?).filter(|size| size.0 >= 16_000_000);
    size.ok_or_else(|| D::Error::custom("write a size of at least \"16MB\""))
}

/// Written as `"500ms"`, `"60s"` or `"5m"`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Timeout(pub Duration);

impl Timeout {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

impl<'de> Deserialize<'de> for Timeout {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = toml::Value::deserialize(deserializer)?;
        let duration = value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        // Adding a longer one to the clock could overflow.
        let century = Duration::from_secs(100 * 365 * 24 * 60 * 60);
        let timeout = duration
            .filter(|duration| !duration.is_zero())
            .map(|duration| Self(duration.min(century)));
        timeout.ok_or_else(|| D::Error::custom("write a duration above zero, such as \"60s\""))
    }
}

/// How many there may be of something. At least one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "NonZeroU32")]
pub struct Count(u32);

impl Count {
    pub const REQUESTS_PER_MINUTE: Self = Self(6000);

    pub fn get(self) -> usize {
        self.0 as usize
    }

    /// A sentence about being at this count, which `limits.{key}` sets.
    pub fn reached(self, key: &str) -> String {
        format!(
            "The server is at its limit of {} {} (`limits.{key}` in zmcp.toml).",
            self.0,
            key.replace('_', " ")
        )
    }
}

impl From<NonZeroU32> for Count {
    fn from(count: NonZeroU32) -> Self {
        Self(count.get())
    }
}
