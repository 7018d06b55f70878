//! What the name of a variable, a header, a flag or a setting says about its value.

use super::{is_plain_word, pattern};

/// These words mark a name as secret. They also match at the end of a longer word, as in
/// `PGPASSWORD`.
const SECRET_WORDS: &str = "accesskey apikey authorization credential creds encryptionkey licensekey \
    passphrase passwd password privatekey secret secretkey signature signingkey token";
/// These have other uses, as in `KEY_VAULT` and `SESSION_STORE`, and so count only as the last word.
const SECRET_LAST_WORDS: &str = "auth bearer cookie key pass pat pw pwd session sig";
/// A name that ends in one of these words is metadata and not a secret, as in `TOKEN_FILE` and
/// `PROJECT_ID`.
const DESCRIPTIVE_WORDS: &str = "algorithm audience commit database digest dir domain enabled \
    encoding endpoint env environment file format header host id issuer limit length location method mode \
    name path policy prefix profile provider region scheme scope server sha timeout ttl type uri url user \
    username version";
/// Before `key`, these words mark an identifier and not a secret, as in `projectKey`.
const KINDS_OF_IDENTIFIER: &str =
    "cache foreign idempotency issue object partition primary project public sort space";

pub struct Name {
    secrecy: Secrecy,
    /// The value is not a secret even if it looks random, as an id does.
    pub is_descriptive: bool,
    pub is_password: bool,
    /// The value may hold both a user name and a password.
    pub is_login: bool,
    pub is_cookie: bool,
    /// The value is a kind of URL that often has a key in its path, such as a webhook.
    pub is_endpoint: bool,
    pub is_base_url: bool,
}

#[derive(PartialEq)]
enum Secrecy {
    NotSecret,
    /// For names such as `TOKEN_STORE` and `AUTH`, whose value may be just `redis` or `oauth`.
    UnlessPlainWord,
    Secret,
}

impl Name {
    pub fn read(name: &str) -> Self {
        let spaced = pattern!(r"([a-z0-9])([A-Z])")
            .replace_all(name, "$1 $2")
            .to_lowercase();
        let joined = pattern!(r"(access|api|encryption|license|private|secret|signing)[^a-z]key")
            .replace_all(&spaced, "${1}key");
        let words: Vec<&str> = (joined.split(|c: char| !c.is_ascii_alphabetic()))
            .filter(|word| !word.is_empty())
            .collect();
        let last = words.last().copied().unwrap_or_default();
        let is_secret_word = |word: &str| {
            (SECRET_WORDS.split_whitespace())
                .any(|secret| word.ends_with(secret) || singular(word).ends_with(secret))
        };
        let has_secret_word = words.iter().any(|word| is_secret_word(word));
        // Unlike `token` and `secret`, these words seldom start the name of an ordinary option.
        let is_unmistakable =
            |word: &&str| is_secret_word(word) && (word.ends_with("key") || word.contains("pass"));
        let only_describes = match words[..] {
            [.., kind, "key"] => is_in(KINDS_OF_IDENTIFIER, kind),
            _ => is_in(DESCRIPTIVE_WORDS, last),
        };
        let secrecy = if only_describes {
            Secrecy::NotSecret
        } else if ["auth", "session", "tokens"].contains(&last) {
            Secrecy::UnlessPlainWord
        } else if is_secret_word(last)
            || is_in(SECRET_LAST_WORDS, last)
            || words.iter().any(is_unmistakable)
        {
            Secrecy::Secret
        } else if has_secret_word || words.contains(&"pat") {
            Secrecy::UnlessPlainWord
        } else {
            Secrecy::NotSecret
        };
        Self {
            secrecy,
            is_descriptive: only_describes && !has_secret_word && !words.contains(&"session"),
            is_password: last.contains("pass") || last.starts_with("pw"),
            is_login: ["auth", "credentials", "creds"].contains(&last),
            is_cookie: words.contains(&"cookie"),
            is_endpoint: matches!(words[..], [] | ["url"])
                || words.contains(&"webhook")
                || words.contains(&"mcp"),
            is_base_url: words.iter().any(|word| word.starts_with("base")),
        }
    }

    pub fn says_secret(&self, value: &str) -> bool {
        self.secrecy == Secrecy::Secret
            || self.secrecy == Secrecy::UnlessPlainWord && !is_single_word(value)
    }
}

fn is_single_word(value: &str) -> bool {
    is_plain_word(value) && !value.contains(['-', '_'])
}

fn is_in(list: &str, word: &str) -> bool {
    (list.split_whitespace()).any(|each| each == word || each == singular(word))
}

fn singular(word: &str) -> &str {
    word.strip_suffix('s').unwrap_or(word)
}
