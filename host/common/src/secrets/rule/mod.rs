//! Decides which of the operator's values are secrets.
//!
//! A value is a secret if its name says so, or if it looks like a random key. A path or a URL is
//! never a secret as a whole, but a URL's password is, and so is any part of a URL that passes the
//! same test.

mod name;

use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::percent_decode_str;
use serde_json::{Map, Value};

use self::name::Name;
use super::{SHORTEST_SECRET, is_plain_word};

/// Ordinary words and version numbers have no alphanumeric run this long that also keeps
/// alternating between letters and digits.
const SHORTEST_RANDOM_RUN: usize = 16;
const FEWEST_ALTERNATIONS: usize = 3;

/// A regular expression that is compiled once.
macro_rules! pattern {
    ($pattern:literal) => {{
        static PATTERN: std::sync::LazyLock<regex::Regex> =
            std::sync::LazyLock::new(|| regex::Regex::new($pattern).expect("a valid pattern"));
        &*PATTERN
    }};
}
use pattern;

/// Returns the secrets in the value of a variable, a header, a parameter or a setting.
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

/// Returns the secrets in a command line. A flag serves as the name of the word after it, as in
/// `--api-key KEY`.
pub fn in_command(words: &[impl AsRef<str>]) -> Vec<String> {
    let words: Vec<&str> = words.iter().map(AsRef::as_ref).collect();
    let in_argument = |pair: &[&str]| match *pair {
        [flag, value] if takes_value(flag, value) => in_flag(flag, value),
        [_, word] => in_value("", word),
        _ => Vec::new(),
    };
    words.windows(2).flat_map(in_argument).collect()
}

fn takes_value(flag: &str, next: &str) -> bool {
    let is_switch = pattern!(r"^--(?:allow|disable|enable|no|require|skip|use)-").is_match(flag);
    flag.starts_with('-') && !flag.contains('=') && !is_switch && !next.starts_with('-')
}

fn in_flag(flag: &str, value: &str) -> Vec<String> {
    match (flag, value.split_once(':')) {
        ("-u" | "--user", Some((_, password))) => in_value("password", password),
        _ => in_value(flag, value),
    }
}

/// Whether a text has a long alphanumeric run that alternates between letters and digits more often
/// than a word or a number would.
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
    }
    let says_secret = name.says_secret(value);
    if is_path(value) && (!says_secret || is_surely_path(value, &name)) {
        return;
    }
    let urls = pattern!(r"[A-Za-z][A-Za-z0-9+.:-]*://\S+");
    (urls.find_iter(value)).for_each(|url| find_in_url(url.as_str(), &name, found));
    let rest = urls.replace_all(value, " ");
    let rest = rest.trim();
    find_credentials(rest, found);
    let unnamed = find_in_named_parts(rest, &name, found);
    if says_secret && !rest.is_empty() {
        found.push(value.to_owned());
        found.extend(parts_of_secret(value, &name).map(str::to_owned));
    } else if !name.is_descriptive {
        let is_key =
            |word: &&str| looks_random(word) && !is_path(word) && !word.contains("@sha256:");
        found.extend(unnamed.into_iter().filter(is_key).map(str::to_owned));
    }
}

/// Finds credentials that are recognizable by their syntax alone, such as `Bearer TOKEN`.
fn find_credentials(text: &str, found: &mut Vec<String>) {
    for bearer in pattern!(r"\b[Bb]earer +([\w.~+/=-]+)").captures_iter(text) {
        // In a sentence, the word after "bearer" is just a word.
        if bearer[0].len() == text.len() || !is_plain_word(&bearer[1]) {
            found.push(bearer[1].to_owned());
        }
    }
    for basic in pattern!(r"\bBasic +([A-Za-z0-9+/=]+)").captures_iter(text) {
        let login = BASE64_STANDARD.decode(&basic[1]).unwrap_or_default();
        if let Some((_, password)) = String::from_utf8(login).unwrap_or_default().split_once(':') {
            found.extend([basic[1].to_owned(), password.to_owned()]);
        }
    }
    // MySQL's `user:password@tcp(host)` and Oracle's `user/password@host:port`.
    let logins = pattern!(r"^\w+(?::(\S+)@(?:tcp|unix)\(|/(\S+)@[\w./-]+:[0-9]+(?:[/:]|$))");
    let password = logins
        .captures(text)
        .and_then(|login| login.get(1).or(login.get(2)));
    found.extend(password.map(|password| password.as_str().to_owned()));
}

/// Finds secrets in a value that has named parts, such as `host=db password=X`,
/// `X-Api-Key: X, X-Team: Y` or `server --token X`. Returns the words that have no name.
fn find_in_named_parts<'a>(text: &'a str, name: &Name, found: &mut Vec<String>) -> Vec<&'a str> {
    let pairs = pattern!(
        r#"([A-Za-z][\w.-]*)(?:\s*=|:)\s*(?:'([^']*)'|"([^"]*)"|((?:[A-Z][a-z]+ )?[^=;,\s][^;\s]*))"#
    );
    let mut named = Vec::new();
    for pair in pairs.captures_iter(text) {
        let value = (2..=4)
            .find_map(|group| pair.get(group))
            .map_or("", |value| value.as_str());
        // A comma may be part of a password, or may start the next pair.
        let (own, next) = (pattern!(r",(?:[A-Za-z][\w.-]*=|$)").find(value))
            .map_or((value, ""), |comma| value.split_at(comma.start()));
        if name.is_cookie && is_secret_cookie(&pair[1], own) {
            found.push(own.to_owned());
        }
        if !pair[0].starts_with("sha256:") {
            find(&pair[1], own, found);
        }
        find_in_named_parts(next, name, found);
        named.push(pair.get_match().range());
    }
    let (mut unnamed, mut previous) = (Vec::new(), "");
    for word in pattern!(r"\S+").find_iter(text) {
        if takes_value(previous, word.as_str()) {
            found.extend(in_flag(previous, word.as_str()));
        } else if !named
            .iter()
            .any(|pair| pair.start < word.end() && word.start() < pair.end)
        {
            unnamed.push(word.as_str());
        }
        previous = word.as_str();
    }
    unnamed
}

/// Returns the parts of a secret that a source may quote separately: the token of `Token X`, a line
/// of a private key, an item in a list of keys, or the password of `user:password`.
fn parts_of_secret<'a>(value: &'a str, name: &Name) -> impl Iterator<Item = &'a str> {
    let token = pattern!(r"^(?:[A-Z][A-Za-z-]*|token) +(\S+)$").captures(value);
    let password = value.split_once([':', '/']).filter(|_| name.is_login);
    (value.lines().filter(|line| looks_random(line)))
        .chain(
            value
                .split([',', ';'])
                .map(str::trim)
                .filter(|item| !is_plain_word(item) && !item.contains('=')),
        )
        .chain(token.and_then(|token| Some(token.get(1)?.as_str())))
        .chain(password.map(|(_, password)| password))
}

/// A session cookie may have any name, but its value is longer than a language or a theme setting.
pub fn is_secret_cookie(name: &str, value: &str) -> bool {
    const SHORTEST_SESSION_ID: usize = 12;
    value.len() >= SHORTEST_SESSION_ID || !in_value(name, value).is_empty()
}

/// Uses a regular expression, since a URL parser rejects a list of hosts, and a password that is
/// not percent-encoded.
fn find_in_url(url: &str, name: &Name, found: &mut Vec<String>) {
    // A password may contain a slash, unless only digits precede it: those are a port.
    let parts = pattern!(
        r"://(?:([^/:\[]*)(?::([^/]*|[^/@]*[^/@0-9][^/@]*/[^@]*))?@)?[^/?#;]*([^?#;]*)(.*)"
    );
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
    found.extend(looks_random(user).then(|| decoded(user)));
    let is_key = |segment: &&str| {
        let is_uuid = || pattern!(r"^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$").is_match(segment);
        let has_mixed_case = || pattern!(r"[a-z].*[A-Z].*[a-z].*[A-Z]").is_match(segment);
        looks_random(segment)
            || name.is_endpoint
                && segment.len() >= SHORTEST_RANDOM_RUN
                && (is_uuid() || has_mixed_case())
    };
    if !name.is_base_url {
        found.extend(parts[3].split('/').filter(is_key).map(decoded));
    }
    for (name, value) in
        (parts[4].split(['?', '#', ';', '&'])).filter_map(|pair| pair.split_once('='))
    {
        found.extend(in_value(name, value));
        found.extend(in_value(name, &decoded(value)));
    }
}

fn is_path(value: &str) -> bool {
    pattern!(r"^(?:/|~[/\\]|\.\.?[/\\]|[A-Za-z]:[/\\]|\\\\)").is_match(value)
        || pattern!(r"^[\w./\\-]+\.(?:crt|json|key|p12|pem|txt)$").is_match(value)
}

/// A stricter path test, for a value whose name marks it as a secret. A password may look like a
/// file name, and one base64 key in 64 starts with a slash.
fn is_surely_path(value: &str, name: &Name) -> bool {
    if value.starts_with('/') {
        let first_folder: PathBuf = Path::new(value).iter().take(2).collect();
        first_folder.is_dir()
    } else {
        !name.is_password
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
            ("DB_PASSWORD", "/Tr0ub4dor&3x", "/Tr0ub4dor&3x"),
            ("DB_PW", "Made.txt", "Made.txt"),
            ("CLIENT_SECRETS", "abcde", "abcde"),
            ("API_TOKENS", "tok-aaa-1, tok-bbb-2", "tok-bbb-2"),
            ("DB_PASSWORD_PROD", "letmein", "letmein"),
            ("API_KEY_PROD", "key-of-mine", "key-of-mine"),
            ("DB", "postgres://me:ab/cd#ef9@db/app", "ab/cd#ef9"),
            ("DSN", "me:s3cr3t-pw@tcp(db:3306)/app", "s3cr3t-pw"),
            ("ORACLE", "scott/s3cr3t-pw@db.test:1521/x", "s3cr3t-pw"),
            ("PG", "host=db password=s3cr3t,pw dbname=app", "s3cr3t,pw"),
            ("PG", "host=db password='two words' dbname=app", "two words"),
            (
                "OTLP",
                "x-team=blue,api-key=s3cr3t-pw,x-other=1",
                "s3cr3t-pw",
            ),
            (
                "CUSTOM",
                "X-Team: blue, X-Api-Key: s3cr3t-pw, X-Other: 1",
                "s3cr3t-pw",
            ),
            ("", "Authorization: Token s3cr3t-pw", "s3cr3t-pw"),
            ("", "exec npx server --token s3cr3t-pw", "s3cr3t-pw"),
            ("", "curl -u bob:s3cr3t-pw", "s3cr3t-pw"),
            ("NEO4J_AUTH", "neo4j/s3cr3t-pw", "s3cr3t-pw"),
            (
                "SLACK_WEBHOOK_URL",
                "https://a.test/T0/qWkzPmNvTrLsXbYcHdJfGa7E",
                "qWkzPmNvTrLsXbYcHdJfGa7E",
            ),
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
            ("SESSION_MAX_AGE", "86400"),
            ("TOKEN_EXPIRY", "86400"),
            ("PASSWORD_POLICY", "strict"),
            ("AUTH_STAGE", "production"),
            ("AUTH", "oauth"),
            ("KEY_VAULT", "shop-prod"),
            ("GIT_COMMIT", RANDOM),
            ("", &format!("registry.test/image@sha256:{RANDOM}")),
            ("", "server --no-auth my-database"),
            ("BASE_URL", &format!("https://a.test/accounts/{RANDOM}")),
            ("HOME_PAGE", "http://a.test:8080/users/me@example.test"),
            ("message", "Basic information about the bearer tokens"),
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
