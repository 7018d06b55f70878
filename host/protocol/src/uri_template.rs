//! Matches URIs against the templates of RFC 6570.

use std::collections::BTreeMap;

use percent_encoding::percent_decode_str;
use regex::Regex;

#[derive(Debug)]
pub struct UriTemplate {
    pattern: Regex,
    variables: Vec<String>,
    /// The length of the literal text. If two templates match a URI, the longer length wins.
    pub fixed_length: usize,
}

impl UriTemplate {
    /// Parses a template whose values zmcp must find, which it can for `{name}` and `{+name}`.
    pub fn parse(template: &str) -> Result<Self, String> {
        Self::parse_with(template, |expression| {
            let (name, matches) = expression
                .strip_prefix('+')
                .map_or((expression, "([^/?#]+)"), |name| (name, "(.+)"));
            if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
                return Err(format!(
                    "`{{{expression}}}` is neither `{{name}}` nor `{{+name}}`"
                ));
            }
            Ok((matches, Some(name)))
        })
    }

    /// Parses another server's template. That server finds the values, and SDKs differ on what an
    /// expression may hold, so here each one matches any text.
    pub fn parse_foreign(template: &str) -> Result<Self, String> {
        Self::parse_with(template, |_| Ok((".*", None)))
    }

    /// `translate` gives an expression's regex, and the variable that it captures.
    fn parse_with(
        template: &str,
        translate: impl Fn(&str) -> Result<(&'static str, Option<&str>), String>,
    ) -> Result<Self, String> {
        let mut parts = template.split('{');
        let start = parts.next().unwrap_or_default();
        let (mut pattern, mut variables, mut fixed_length) =
            (regex::escape(start), Vec::new(), start.len());
        for part in parts {
            let (expression, fixed) = part.split_once('}').ok_or("a `{` is never closed")?;
            let (matches, name) = translate(expression)?;
            pattern = pattern + matches + &regex::escape(fixed);
            variables.extend(name.map(str::to_owned));
            fixed_length += fixed.len();
        }
        let pattern = Regex::new(&format!("^{pattern}$")).map_err(|error| error.to_string())?;
        Ok(Self {
            pattern,
            variables,
            fixed_length,
        })
    }

    /// Returns the variables' values, each percent-decoded once, if the URI matches.
    pub fn matches(&self, uri: &str) -> Option<BTreeMap<String, String>> {
        let found = self.pattern.captures(uri)?;
        let values = found
            .iter()
            .skip(1)
            .map(|value| percent_decode_str(value?.as_str()).decode_utf8().ok());
        self.variables
            .iter()
            .zip(values)
            .map(|(name, value)| Some((name.clone(), value?.into_owned())))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(zmcp_common::seeded())]

        #[test]
        fn an_expanded_template_gives_its_values_back(id in "(%41|[/?#]|\\PC)+", path in "[a-z]+(/[a-z.]+)*") {
            let template = UriTemplate::parse("a.b://{id}/x+/{+path}").unwrap();
            let uri = format!("a.b://{}/x+/{path}", utf8_percent_encode(&id, NON_ALPHANUMERIC));
            let expected = BTreeMap::from([("id".to_owned(), id), ("path".to_owned(), path)]);
            prop_assert_eq!(template.matches(&uri), Some(expected));
            prop_assert_eq!(template.matches(&uri.replacen('.', "-", 1)), None);
        }
    }
}
