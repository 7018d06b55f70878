//! Reports the current time in any time zone.

use jiff::{Timestamp, tz::TimeZone};
use schemars::JsonSchema;
use serde::Serialize;
use zmcp_plugin_api::tool;

#[derive(Serialize, JsonSchema)]
pub struct ServerTime {
    /// The date and time as a sentence, to repeat to the user as it is.
    human: String,
    /// The same in ISO 8601, with the zone's offset.
    iso: String,
    /// The zone that was used.
    timezone: String,
    /// Seconds since 1970-01-01T00:00:00Z.
    unix: i64,
}

/// Tells the current date and time in a time zone. Answer with the `human` sentence.
#[tool(read_only, open_world = false)]
pub fn get_server_time(
    /// An IANA time zone, such as Asia/Tokyo or America/New_York. The server's own if left out.
    timezone: Option<String>,
) -> Result<ServerTime, String> {
    let zone = match timezone.as_deref().map(str::trim) {
        None | Some("") => TimeZone::try_system().unwrap_or(TimeZone::UTC),
        Some(name) => TimeZone::get(name).map_err(|_| {
            format!("Unknown timezone `{name}`. Give an IANA name, such as Europe/Paris or UTC.")
        })?,
    };
    let now = Timestamp::now().to_zoned_datetime(zone);
    let timezone = now.strftime("%:Q").to_string();
    Ok(ServerTime {
        // Small models misread 24-hour times.
        human: format!(
            "It is {} in {timezone}.",
            now.strftime("%-I:%M %p on %A, %B %-d, %Y")
        ),
        iso: now.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string(),
        timezone,
        unix: now.timestamp().as_second(),
    })
}
