//! Decides which of the operator's values are secrets.
//!
//! A value is one where its name says so, or where it looks like a random key. A path or a URL is
//! never one as a whole, but a URL's password is, and so is any part of it that passes the same test.

use std::{path::Path, sync::LazyLock};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use regex::Regex;
use serde_json::{Map, Value};

use super::SHORTEST_SECRET;

/// A name with one of these words is a secret's, as `GITHUB_PAT` and `X-Api-Key` are.
const SECRET_WORDS: &str =
    "auth authorization bearer cookie credential credentials key keys pass pat pwd session sig";
/// These count at the end of a longer word too, as in `PGPASSWORD`.
const SECRET_ENDINGS: &str =
    "accesskey apikey passphrase passwd password privatekey secret secretkey signature token";
/// A name that ends in one of these only describes something, as `AUTH_MODE` and `PROJECT_ID` do.
const DESCRIPTIVE_WORDS: &str = "algorithm audience dir domain enabled endpoint env environment \
    file format header host id issuer limit location method mode name path prefix provider region \
    scheme scope scopes timeout ttl type uri url user username version";
/// Before `key`, these make it an identifier, as in `projectKey`.
const KINDS_OF_IDENTIFIER: &str =
    "cache foreign idempotency issue object partition primary project public sort space";

/// Words and version numbers have no longer run of letters and digits that also keeps alternating.
const SHORTEST_RANDOM_RUN: usize = 16;
const FEWEST_ALTERNATIONS: usize = 3;

macro_rules! pattern {
    ($pattern:literal) => {{
        static PATTERN: LazyLock<Regex> =
            LazyLock::new(|| Regex::new($pattern).expect("a valid pattern"));
        &*PATTERN
    }};
}

/// The secrets in the value of a variable, a header, a parameter or a setting.
pub fn in_value(name: &str, value: &str) -> Vec<String> {
    let mut found = Vec::new();
    find(name, value.trim(), &mut found);
    found.retain(|secret| secret.len() >= SHORTEST_SECRET && !secret.eq_ignore_ascii_case("false"));
    found.sort();
    found.dedup();
    found
}

pub fn in_json(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) => in_value(name, text),
        Value::Number(number) => in_value(name, &number.to_string()),
        Value::Array(items) => items.iter().flat_map(|item| in_json(name, item)).collect(),
        Value::Object(members) => in_members(members),
        Value::Bool(_) | Value::Null => Vec::new(),
    }
}

pub fn in_members(members: &Map<String, Value>) -> Vec<String> {
    (members.iter())
        .flat_map(|(name, value)| in_json(name, value))
        .collect()
}

/// A flag names the word that follows it, as in `--api-key KEY`.
pub fn in_command(words: &[String]) -> Vec<String> {
    let is_flag = |word: &str| word.starts_with('-') && !word.contains('=');
    let in_argument = |pair: &[String]| match pair {
        [flag, value] if is_flag(flag) && !value.starts_with('-') => in_value(flag, value),
        [_, word] => in_value("", word),
        _ => Vec::new(),
    };
    words.windows(2).flat_map(in_argument).collect()
}

/// Whether a text has a long run of letters and digits that alternate as no word or number does.
pub fn looks_random(text: &str) -> bool {
    let alternations = |run: &str| {
        let pairs = run.as_bytes().windows(2);
        pairs
            .filter(|pair| pair[0].is_ascii_digit() != pair[1].is_ascii_digit())
            .count()
    };
    text.split(|c: char| !c.is_ascii_alphanumeric())
        .any(|run| run.len() >= SHORTEST_RANDOM_RUN && alternations(run) >= FEWEST_ALTERNATIONS)
}

fn find(name: &str, value: &str, found: &mut Vec<String>) {
    let name = Name::read(name);
    if let Ok(Value::Object(members)) = serde_json::from_str(value) {
        return found.extend(in_members(&members));
    } else if is_path(value) {
        return;
    }
    let urls = pattern!(r"[A-Za-z][A-Za-z0-9+.:-]*://\S+");
    urls.find_iter(value)
        .for_each(|url| find_in_url(url.as_str(), found));
    let rest = urls.replace_all(value, " ");
    let rest = rest.trim();
    for credentials in pattern!(r"\b(?:[Bb]earer|Basic) +([\w.~+/=-]+)").captures_iter(rest) {
        found.push(credentials[1].to_owned());
        let login = BASE64_STANDARD.decode(&credentials[1]).unwrap_or_default();
        let login = String::from_utf8(login).unwrap_or_default();
        found.extend(
            login
                .split_once(':')
                .map(|(_, password)| password.to_owned()),
        );
    }
    // As in `--token=X`, `X-Api-Key: X` and `Server=db;Password=X`.
    let pairs = pattern!(r"([A-Za-z][\w.-]*)\s*[=:]\s*([^;=\s][^;]*)");
    for pair in pairs.captures_iter(rest) {
        let is_cookie = name.is_cookie && is_secret_cookie(&pair[1], &pair[2]);
        found.extend(is_cookie.then(|| pair[2].to_owned()));
        find(&pair[1], pair[2].trim(), found);
    }
    if name.says_secret && !rest.is_empty() {
        // The first word of `Token X` is a scheme, and each line of a key may be logged by itself.
        let schemeless = pattern!(r"^(?:[A-Z][A-Za-z-]*|token) +(\S+)$").captures(value);
        found.extend(schemeless.map(|token| token[1].to_owned()));
        found.extend(
            value
                .lines()
                .filter(|line| looks_random(line))
                .map(str::to_owned),
        );
        found.push(value.to_owned());
    } else if !name.is_descriptive {
        let unnamed = pairs.replace_all(rest, " ");
        let random =
            (unnamed.split_whitespace()).filter(|word| looks_random(word) && !is_path(word));
        found.extend(random.map(str::to_owned));
    }
}

/// A session's cookie may have any name, but it is longer than a language or a theme.
pub fn is_secret_cookie(name: &str, value: &str) -> bool {
    const SHORTEST_SESSION_ID: usize = 12;
    value.len() >= SHORTEST_SESSION_ID || !in_value(name, value).is_empty()
}

/// By pattern, since a database's URL with several hosts is not one to a URL parser.
fn find_in_url(url: &str, found: &mut Vec<String>) {
    let parts = pattern!(r"://(?:([^/:]*)(?::([^/]*))?@)?[^/?#;]*([^?#;]*)(.*)");
    let Some(parts) = parts.captures(url) else {
        return;
    };
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let user = parts.get(1).map_or("", |user| user.as_str());
    if let Some(password) = parts.get(2).map(|password| password.as_str()) {
        let login = format!("{}:{}", decoded(user), decoded(password));
        found.extend([
            password.to_owned(),
            decoded(password),
            BASE64_STANDARD.encode(login),
        ]);
    }
    // Some services take their key as the user or in the path, where it may be a UUID.
    let is_key = |part: &&str| {
        looks_random(part)
            || pattern!(r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$").is_match(part)
    };
    found.extend(
        parts[3]
            .split('/')
            .chain([user])
            .filter(is_key)
            .map(decoded),
    );
    for (name, value) in parts[4]
        .split(['?', '#', ';', '&'])
        .filter_map(|pair| pair.split_once('='))
    {
        found.extend(in_value(name, value));
        found.extend(in_value(name, &decoded(value)));
    }
}

fn is_path(value: &str) -> bool {
    let starts_as_path = pattern!(r"^(?:/|~[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\)").is_match(value);
    // One key in base64 out of 64 starts with a slash.
    let is_base64 = || {
        pattern!(r"^/[A-Za-z0-9+/]{23,}=*$").is_match(value)
            && value.contains(|c: char| c.is_ascii_uppercase())
            && value.contains(|c: char| c.is_ascii_digit())
            && !Path::new(value)
                .iter()
                .take(2)
                .collect::<std::path::PathBuf>()
                .is_dir()
    };
    starts_as_path && !is_base64()
        || pattern!(r"^[\w./\\-]+\.(?:crt|json|key|p12|pem|txt)$").is_match(value)
}

/// What a name says about its value.
struct Name {
    says_secret: bool,
    /// Its value is no secret even where it looks random, as an id does.
    is_descriptive: bool,
    is_cookie: bool,
}

impl Name {
    fn read(name: &str) -> Self {
        let spaced = pattern!(r"([a-z0-9])([A-Z])").replace_all(name, "$1 $2");
        let lowercase = spaced.to_lowercase();
        let words: Vec<&str> = (lowercase.split(|c: char| !c.is_ascii_alphabetic()))
            .filter(|word| !word.is_empty())
            .collect();
        let is_in = |list: &str, word: &str| list.split_whitespace().any(|each| each == word);
        let has_secret_word = words.iter().any(|word| {
            is_in(SECRET_WORDS, word)
                || (SECRET_ENDINGS.split_whitespace()).any(|ending| word.ends_with(ending))
        });
        let only_describes = match words[..] {
            [.., kind, "key"] => is_in(KINDS_OF_IDENTIFIER, kind),
            [.., last] => is_in(DESCRIPTIVE_WORDS, last),
            [] => false,
        };
        Self {
            says_secret: has_secret_word && !only_describes,
            is_descriptive: only_describes && !has_secret_word,
            is_cookie: words.contains(&"cookie"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const RANDOM: &str = "a8f5f167f44f4964e6c998dee827110c";

    #[test]
    fn a_secret_is_found_by_its_name_or_its_look() {
        for (name, value, secret) in [
            ("API_KEY", "plain-words", "plain-words"),
            ("GITHUB_PAT", "hunter2\n", "hunter2"),
            ("PGPASSWORD", "two words", "two words"),
            ("apiKey", "12345", "12345"),
            ("SECRET_KEY_BASE", "abcde", "abcde"),
            (
                "AWS_SECRET_ACCESS_KEY",
                "/JalrXUtnFEMI/K7MDENG/bPxRfiCY",
                "/JalrXUtnFEMI/K7MDENG/bPxRfiCY",
            ),
            ("OPENAI", RANDOM, RANDOM),
            ("X-Forwarded", "Bearer abc.def", "abc.def"),
            ("Authorization", "Token abcdef", "abcdef"),
            ("Authorization", "Basic bWU6aHVudGVyMg==", "hunter2"),
            ("Cookie", "theme=light; s=0123456789ab", "0123456789ab"),
            (
                "DATABASE_URL",
                "postgres://me:p%40ssword@db/app",
                "p@ssword",
            ),
            ("MONGO", "mongodb://me:hunter2@a:1,b:2/app", "hunter2"),
            ("REDIS", "redis://:hunter2@cache", "hunter2"),
            ("url", "https://a.test/mcp?region=x&apikey=abcde", "abcde"),
            ("url", &format!("https://a.test/{RANDOM}/mcp"), RANDOM),
            ("SENTRY_DSN", &format!("https://{RANDOM}@a.test/1"), RANDOM),
            ("DB", "Server=db;Password=hunter2;Port=1", "hunter2"),
            ("HEADERS", r#"{"Authorization": "Bearer abcde"}"#, "abcde"),
        ] {
            let found = in_value(name, value);
            assert!(found.iter().any(|each| each == secret), "{name}: {found:?}");
        }
        let command = [
            "server",
            "--token",
            "abcde",
            "--api-key=fghij",
            "--env",
            "production",
        ];
        assert_eq!(in_command(&command.map(String::from)), ["abcde", "fghij"]);
    }

    #[test]
    fn ordinary_values_are_no_secrets() {
        for (name, value) in [
            ("NODE_ENV", "production"),
            ("AUTH_MODE", "production"),
            ("AWS_REGION", "eu-west-1"),
            ("KEY_VAULT_LOCATION", "eu-west-1"),
            ("PATH", "/usr/local/bin:/usr/bin"),
            ("DATA", &format!("/srv/{RANDOM}")),
            ("SSH_KEY", "~/.ssh/id_ed25519"),
            ("API_KEY_FILE", "secrets/current"),
            ("GOOGLE_APPLICATION_CREDENTIALS", "config/account.json"),
            (
                "BASE_URL",
                "https://api.example.test/v1/organizations-2024?region=eu-west-1",
            ),
            ("AUTH_SERVER", "https://id.example.test:8443/oauth/token"),
            ("MODEL", "claude-3-5-sonnet-20241022"),
            ("APP", "MyLongApplicationName2024"),
            ("MAX_TOKENS", "40960"),
            ("USE_AUTH", "false"),
            ("DATABASE_ID", RANDOM),
            ("projectKey", "PLATFORM"),
            ("Accept", "application/json"),
        ] {
            assert_eq!(in_value(name, value), [""; 0], "{name}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_urls_password_is_found_and_its_host_is_not(password in "[!-~]{5,30}", host in "[a-z]{8}\\.test") {
            let encoded = percent_encoding::utf8_percent_encode(&password, percent_encoding::NON_ALPHANUMERIC);
            let found = in_value("DB", &format!("postgres://me:{encoded}@{host}/app"));
            prop_assert!(found.contains(&password) && found.iter().all(|each| !each.contains(&host)));
        }
    }
}
