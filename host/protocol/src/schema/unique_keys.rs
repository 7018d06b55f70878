//! Parses JSON, and refuses an object that has a key twice. Validation would see only the last of the two,
//! and a backend's parser may take the first.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value, map::Entry};
use zmcp_common::text::excerpt;

pub struct WithUniqueKeys(pub Value);

impl<'de> Deserialize<'de> for WithUniqueKeys {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(AnyValue).map(Self)
    }
}

struct AnyValue;

impl<'de> Visitor<'de> for AnyValue {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("any JSON value")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, flag: bool) -> Result<Value, E> {
        Ok(flag.into())
    }

    fn visit_i64<E>(self, number: i64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_u64<E>(self, number: u64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_f64<E>(self, number: f64) -> Result<Value, E> {
        Ok(number.into())
    }

    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(WithUniqueKeys(item)) = access.next_element()? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            match members.entry(key) {
                Entry::Vacant(free) => _ = free.insert(access.next_value::<WithUniqueKeys>()?.0),
                Entry::Occupied(taken) => {
                    let key = excerpt(taken.key(), 100);
                    return Err(A::Error::custom(format!(
                        "the key `{key}` is a duplicate; give each key only once"
                    )));
                }
            }
        }
        Ok(Value::Object(members))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use proptest::{collection::vec, prelude::*};

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn only_a_repeated_key_makes_it_differ_from_an_ordinary_parse(
            members in vec((r"a|\\u0061|b|A", r#"null|true|-1|1\.5e3|18446744073709551615|"\\n"|\[\]|\{"a":\{\}\}"#), 0..4),
            depth in 0..3usize,
        ) {
            let written = Vec::from_iter(members.iter().map(|(key, value)| format!("\"{key}\":{value}")));
            let json = format!("{}{{{}}}{}", r#"{"a":["#.repeat(depth), written.join(","), "]}".repeat(depth));
            let keys: HashSet<String> = members.iter().map(|(key, _)| key.replace(r"\u0061", "a")).collect();
            let ordinary = serde_json::from_str::<Value>(&json).ok().filter(|_| keys.len() == members.len());
            prop_assert_eq!(serde_json::from_str::<WithUniqueKeys>(&json).ok().map(|parsed| parsed.0), ordinary);
        }
    }
}
