//! Adds numbers with exact decimal arithmetic.

use bigdecimal::BigDecimal;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de::Error};
use serde_json::value::RawValue;
use zmcp_plugin_api::tool;

/// Limits a number's length and exponent. The sum is printed without an exponent, so a number such
/// as `1e-999999999` must be rejected before it is added.
const MAX_DIGITS: usize = 1000;

// Parsed directly from the JSON text, because converting through `f64` would round the number.
#[derive(JsonSchema)]
pub struct Decimal(#[schemars(with = "f64")] BigDecimal);

impl<'de> Deserialize<'de> for Decimal {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = Box::<RawValue>::deserialize(deserializer)?;
        Some(text.get())
            .filter(|text| text.len() <= MAX_DIGITS)
            .and_then(|text| text.parse::<BigDecimal>().ok())
            .filter(|number| number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64)
            .map(Self)
            .ok_or_else(|| {
                D::Error::custom(format!("expected a number of at most {MAX_DIGITS} digits"))
            })
    }
}

/// Adds two numbers exactly, with no rounding.
#[tool(read_only, open_world = false)]
pub fn add(
    /// The first number.
    a: Decimal,
    /// The number to add to it.
    b: Decimal,
) -> String {
    (a.0 + b.0).normalized().to_plain_string()
}
