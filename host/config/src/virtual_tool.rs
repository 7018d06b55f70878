//! A `[tools.NAME]` table, and the checks on it that do not need the raw tool that it wraps.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, de::Error};
use serde_json::{Map, Value};
use zmcp_common::secrets::rule;
use zmcp_protocol::schema::{Schema, portable};

use super::{Environment, values};

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "a table such as [tools.get_my_orders]"
)]
pub struct VirtualTool {
    pub from: RawName,
    pub title: Option<String>,
    pub description: Option<String>,
    /// Maps the argument names that the model sees to the raw tool's argument names.
    #[serde(default)]
    pub rename: BTreeMap<String, String>,
    #[serde(default)]
    pub inject: BTreeMap<String, Injection>,
    #[serde(default, deserialize_with = "values::table_as_json")]
    pub fixed: Map<String, Value>,
    #[serde(default, deserialize_with = "schema")]
    pub input_schema: Option<Value>,
    pub read_only: Option<bool>,
    pub destructive: Option<bool>,
    pub idempotent: Option<bool>,
    pub open_world: Option<bool>,
    #[serde(default, deserialize_with = "values::scopes")]
    pub scopes: Vec<String>,
    /// The values of those injected variables that are set.
    #[serde(skip)]
    pub variables: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct RawName {
    /// An upstream or a plugin.
    pub source: String,
    pub tool: String,
}

/// Where an injected value comes from.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "String")]
pub enum Injection {
    CallerId,
    CallerTenant,
    Claim(String),
    Variable(String),
    /// A resolver that an embedding program provides.
    Resolver(String),
}

impl VirtualTool {
    /// Returns a virtual tool that wraps `from` and sets nothing else.
    pub fn wrapping(from: RawName) -> Self {
        Self {
            from,
            title: None,
            description: None,
            rename: BTreeMap::new(),
            inject: BTreeMap::new(),
            fixed: Map::new(),
            input_schema: None,
            read_only: None,
            destructive: None,
            idempotent: None,
            open_world: None,
            scopes: Vec::new(),
            variables: BTreeMap::new(),
        }
    }

    /// Adds what an upstream's table supplies, for those of the raw tool's `arguments` that it names.
    /// What this tool supplies itself stays.
    pub fn also_supplying<'a>(
        mut self,
        upstream: &Self,
        arguments: impl Iterator<Item = &'a String>,
    ) -> Self {
        for argument in arguments {
            let mut alike = upstream.protected().filter(|name| is_alike(name, argument));
            let exact = upstream.protected().find(|name| *name == argument);
            let is_own = self.protected().any(|own| own == argument);
            let Some(name) = exact.or_else(|| alike.next()).filter(|_| !is_own) else {
                continue;
            };
            (self.fixed).extend(
                upstream
                    .fixed
                    .get(name)
                    .map(|value| (argument.clone(), value.clone())),
            );
            (self.inject).extend(
                upstream
                    .inject
                    .get(name)
                    .map(|value| (argument.clone(), value.clone())),
            );
        }
        self.variables.extend(upstream.variables.clone());
        self
    }

    /// Returns a protected name that stands for none of these arguments.
    pub fn unused_name(&self, arguments: &[String]) -> Option<&String> {
        (self.protected()).find(|name| !arguments.iter().any(|argument| is_alike(name, argument)))
    }

    /// The names of the variables that `inject` uses.
    pub fn injected_variables(&self) -> impl Iterator<Item = &String> {
        self.inject
            .values()
            .filter_map(|injection| match injection {
                Injection::Variable(name) => Some(name),
                _ => None,
            })
    }

    pub(super) fn read_variables(&mut self, environment: &Environment) {
        self.variables = (self.injected_variables())
            .filter_map(|name| Some((name.clone(), environment.text(name)?)))
            .collect();
    }

    /// The raw tool's arguments that no caller may set.
    pub fn protected(&self) -> impl Iterator<Item = &String> {
        self.inject.keys().chain(self.fixed.keys())
    }

    /// Whether `name` is a protected argument, ignoring case and punctuation, since many backends
    /// accept `user_id` or `USERID` for `userId`.
    pub fn protects(&self, name: &str) -> bool {
        self.protected().any(|protected| is_alike(protected, name))
    }

    /// Returns the secrets among the fixed values and the injected environment variables.
    pub fn secrets(&self, environment: &Environment) -> Vec<String> {
        let mut secrets = rule::in_members(&self.fixed);
        for (argument, injection) in &self.inject {
            if let Injection::Variable(variable) = injection
                && let Some(value) = self.variables.get(variable)
            {
                secrets.extend(environment.secrets_in(variable, value));
                secrets.extend(rule::in_value(argument, value));
            }
        }
        secrets
    }

    pub fn raw_name<'a>(&'a self, argument: &'a str) -> &'a str {
        self.rename.get(argument).map_or(argument, String::as_str)
    }

    pub(super) fn check(&self, resolvers: &[String]) -> Result<(), String> {
        for (name, injection) in &self.inject {
            if self.fixed.contains_key(name) {
                return Err(format!(
                    "`{name}` is in both `inject` and `fixed`; remove one"
                ));
            } else if matches!(injection, Injection::Resolver(resolver) if !resolvers.contains(resolver))
            {
                let more: String = resolvers
                    .iter()
                    .map(|resolver| format!("{resolver}, "))
                    .collect();
                return Err(format!(
                    "`inject.{name}` must be {more}caller.id, caller.tenant, caller.claims.NAME or env.NAME; a constant goes in `fixed`"
                ));
            }
        }
        let Some(schema) = &self.input_schema else {
            return self.check_visible(self.rename.keys());
        };
        Schema::compile(schema).map_err(|reason| format!("`input_schema` {reason}"))?;
        let flat = portable::merged(schema);
        let shown = portable::properties(&flat);
        if let Some(name) = self.rename.keys().find(|name| !shown.contains_key(*name)) {
            return Err(format!(
                "`rename` has `{name}`, which the `properties` of `input_schema` lack"
            ));
        }
        match portable::required(&flat).find(|name| !shown.contains_key(*name)) {
            Some(name) => Err(format!(
                "`input_schema` requires `{name}`, which its `properties` lack"
            )),
            None => self.check_visible(shown.keys()),
        }
    }

    /// Checks the argument names that the model sees: none may map to a protected argument, and no
    /// two may map to the same raw argument.
    pub fn check_visible<'a>(&self, names: impl Iterator<Item = &'a String>) -> Result<(), String> {
        let mut by_raw_name = BTreeMap::new();
        for name in names {
            let raw = self.raw_name(name);
            if self.protects(name) || self.protects(raw) {
                return Err(format!(
                    "the model would see `{name}`, which stands for a protected argument; remove it, or protect it too"
                ));
            } else if let Some(other) = by_raw_name.insert(raw, name) {
                return Err(format!(
                    "`{other}` and `{name}` both stand for `{raw}`; remove one"
                ));
            }
        }
        Ok(())
    }
}

fn is_alike(one: &str, other: &str) -> bool {
    let letters = |name: &str| {
        name.to_uppercase()
            .to_lowercase()
            .replace(|c: char| !c.is_alphanumeric(), "")
    };
    letters(one) == letters(other)
}

impl TryFrom<String> for RawName {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let parts = text
            .split_once('.')
            .filter(|(source, tool)| !source.is_empty() && !tool.is_empty());
        let (source, tool) =
            parts.ok_or("write SOURCE.TOOL, where the source is an upstream or a plugin")?;
        Ok(Self {
            source: source.to_owned(),
            tool: tool.to_owned(),
        })
    }
}

impl From<String> for Injection {
    fn from(text: String) -> Self {
        let after = |prefix| {
            text.strip_prefix(prefix)
                .filter(|name: &&str| !name.is_empty())
                .map(str::to_owned)
        };
        match (text.as_str(), after("caller.claims."), after("env.")) {
            ("caller.id", ..) => Self::CallerId,
            ("caller.tenant", ..) => Self::CallerTenant,
            (_, Some(claim), _) => Self::Claim(claim),
            (_, _, Some(variable)) => Self::Variable(variable),
            _ => Self::Resolver(text),
        }
    }
}

/// Reads `input_schema`, which is either a TOML table or a string of JSON.
fn schema<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    let mut schema: Map<String, Value> =
        match values::to_json(toml::Value::deserialize(deserializer)?) {
            Value::String(json) => serde_json::from_str(&json),
            table => serde_json::from_value(table),
        }
        .map_err(D::Error::custom)?;
    schema.entry("type").or_insert("object".into());
    Ok(Some(schema.into()))
}
