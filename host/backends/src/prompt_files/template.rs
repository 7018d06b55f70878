//! A prompt whose body is a minijinja template.

use std::{
    collections::HashSet,
    io::{self, Write},
    sync::LazyLock,
};

use minijinja::{AutoEscape, Environment, ErrorKind, Value};
use zmcp_common::problem::Flaw;
use zmcp_protocol::PromptArgument;

use super::Values;

/// The instruction budget for one rendering: ample for a prompt, but it stops a runaway loop
/// quickly.
const FUEL: u64 = 1_000_000;

/// It has no loader, so a template cannot include a file.
static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(|| {
    let mut environment = Environment::new();
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    environment.set_fuel(Some(FUEL));
    environment
});

#[derive(PartialEq)]
pub struct Template {
    source: String,
    /// Where `source` starts in its file.
    first_line: usize,
    defaults: Values,
}

impl Template {
    pub fn compile(
        source: &str,
        first_line: usize,
        arguments: &[PromptArgument],
        defaults: Values,
    ) -> Result<Self, Flaw> {
        let template = Self {
            source: source.to_owned(),
            first_line,
            defaults,
        };
        let compiled = ENVIRONMENT
            .template_from_str(source)
            .map_err(|error| template.flaw(&error))?;
        let declared = arguments.iter().map(|argument| argument.name.as_str());
        let known: HashSet<&str> = declared
            .chain(ENVIRONMENT.globals().map(|(name, _)| name))
            .collect();
        // A mistyped name would otherwise render as nothing.
        let used = compiled.undeclared_variables(false);
        if let Some(name) = used
            .iter()
            .filter(|name| !known.contains(name.as_str()))
            .min()
        {
            let line = source
                .lines()
                .position(|line| mentions(line, name))
                .unwrap_or(0);
            let message = format!(
                "`{name}` is not an argument; declare it under `arguments`, or put the text inside {{% raw %}}"
            );
            return Err(Flaw::new(first_line + line, message));
        }
        // minijinja resolves filters only at run time, so render once now to find unknown ones.
        let trial = Value::from_pairs(arguments.iter().map(|argument| (&argument.name, "1")));
        match compiled.render_captured_to(trial, io::sink()) {
            Err(error)
                if matches!(
                    error.kind(),
                    ErrorKind::UnknownFilter | ErrorKind::UnknownTest
                ) =>
            {
                Err(template.flaw(&error))
            }
            _ => Ok(template),
        }
    }

    /// Returns `None` if the result exceeds `max_size`.
    pub fn render(&self, values: &Values, max_size: usize) -> Result<Option<String>, Flaw> {
        // Clients send an empty string for a field that the user left blank.
        let given = values
            .iter()
            .filter(|(name, value)| !value.is_empty() || !self.defaults.contains_key(*name));
        let context = Value::from_pairs(self.defaults.iter().chain(given));
        let mut output = BoundedBuffer {
            bytes: Vec::new(),
            max_size,
        };
        let compiled = ENVIRONMENT.template_from_str(&self.source);
        match compiled
            .and_then(|compiled| compiled.render_captured_to(context, &mut output).map(drop))
        {
            Ok(()) => Ok(Some(String::from_utf8_lossy(&output.bytes).into_owned())),
            Err(error) if error.kind() == ErrorKind::WriteFailure => Ok(None),
            Err(error) => Err(self.flaw(&error)),
        }
    }

    fn flaw(&self, error: &minijinja::Error) -> Flaw {
        let line = self.first_line + error.line().unwrap_or(1).saturating_sub(1);
        match (error.kind(), error.detail()) {
            (ErrorKind::OutOfFuel, _) => {
                Flaw::new(line, "the template runs too long; shorten its loops")
            }
            (kind, Some(detail)) => Flaw::new(line, format!("template: {kind}: {detail}")),
            (kind, None) => Flaw::new(line, format!("template: {kind}")),
        }
    }
}

/// Whether `name` appears as a whole word inside a template tag on this line.
fn mentions(line: &str, name: &str) -> bool {
    let mut tags = line
        .split('{')
        .skip(1)
        .filter_map(|rest| rest.split('}').next());
    tags.any(|tag| {
        tag.split(|c: char| !c.is_alphanumeric() && c != '_')
            .any(|word| word == name)
    })
}

struct BoundedBuffer {
    bytes: Vec<u8>,
    max_size: usize,
}

impl Write for BoundedBuffer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.bytes.len() + bytes.len() > self.max_size {
            return Err(io::ErrorKind::FileTooLarge.into());
        }
        self.bytes.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
