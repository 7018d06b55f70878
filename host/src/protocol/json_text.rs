//! A text that stays as JSON spells it, on its way from a plugin to a client.

use serde::{Deserialize, Deserializer, Serialize, de::Error};
use serde_json::value::RawValue;

/// A plugin's reply, as the host reads it.
pub type PluginReply = zmcp_plugin_api::wire::Reply<JsonText>;

#[derive(Debug, Serialize)]
#[serde(transparent)]
pub struct JsonText(Box<RawValue>);

impl JsonText {
    /// `None` where it escapes half a character.
    pub fn decode(&self) -> Option<String> {
        serde_json::from_str(self.0.get()).ok()
    }
}

impl<'de> Deserialize<'de> for JsonText {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Self(Box::deserialize(deserializer)?);
        let json = text.0.get();
        let is_text = json.starts_with('"') && (!json.contains(r"\u") || text.decode().is_some());
        is_text
            .then_some(text)
            .ok_or_else(|| D::Error::custom("expected a string"))
    }
}
