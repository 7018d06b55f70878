//! Sizes, durations and counts, as the config writes them and as errors name them.

use std::{fmt, num::NonZeroU32, time::Duration};

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::Value;

/// Written as `"10MiB"`, or as a number of bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Size(pub u64);

impl Size {
    pub const fn mebibytes(count: u64) -> Self {
        Self(count << 20)
    }

    pub fn bytes(self) -> usize {
        usize::try_from(self.0).unwrap_or(usize::MAX)
    }

    /// Returns the end of an error sentence about something over this size, which `limits.{key}`
    /// sets.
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
        let bytes = match Value::deserialize(deserializer)? {
            Value::Number(bytes) => bytes.as_u64(),
            Value::String(text) => text.parse().ok().map(|ByteSize(bytes)| bytes),
            _ => None,
        };
        let size = bytes
            .filter(|bytes| (1..u64::MAX).contains(bytes))
            .map(Self);
        size.ok_or_else(|| D::Error::custom("write a size above zero, such as \"10MiB\""))
    }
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
        let value = Value::deserialize(deserializer)?;
        let duration = value
            .as_str()
            .and_then(|text| humantime::parse_duration(text).ok());
        // Adding a longer duration to the current time could overflow.
        let century = Duration::from_secs(100 * 365 * 24 * 60 * 60);
        let timeout = duration
            .filter(|duration| !duration.is_zero())
            .map(|duration| Self(duration.min(century)));
        timeout.ok_or_else(|| D::Error::custom("write a duration above zero, such as \"60s\""))
    }
}

/// A limit on the number of something. It is at least one.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(from = "NonZeroU32")]
pub struct Count(pub u32);

impl Count {
    pub fn get(self) -> usize {
        self.0 as usize
    }

    /// Returns the error message for reaching this limit, which `limits.{key}` sets.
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
