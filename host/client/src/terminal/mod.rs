//! Shared by the interactive commands: printing, reading lines, prompting, and waiting for a call.

mod forms;
mod input;
mod lists;
mod results;
mod session;

use std::io::{self, Write};

use console::{Style, Term};
use zmcp_common::text::Printable;

pub use forms::{ask_for_arguments, parse_assignments};
pub use input::{Input, InputLine};
pub use lists::{find, name_of, print_prompts, print_resources, print_skills, print_tools};
pub use results::{text_of_contents, text_of_messages, text_of_result};
pub use session::{Interrupted, Session};

/// Escapes the control characters in untrusted text, except for line breaks and tabs.
pub fn safe(text: &str) -> String {
    let lines: Vec<String> = text
        .split('\n')
        .map(|line| Printable(line.strip_suffix('\r').unwrap_or(line)).to_string())
        .collect();
    lines.join("\n")
}

/// Like [`safe`], but also collapses the text to one line with single spaces.
pub fn one_line(text: &str) -> String {
    safe(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

/// Prints `text`, which must already have been through [`safe`]. Unlike `print!`, this returns an
/// error for a closed pipe, so that the program can exit quietly.
pub fn print(text: impl std::fmt::Display) -> io::Result<()> {
    let mut stdout = io::stdout().lock();
    write!(stdout, "{text}")?;
    stdout.flush()
}

pub fn print_line(text: impl std::fmt::Display) -> io::Result<()> {
    print(format_args!("{text}\n"))
}

/// Prints JSON safely. JSON escapes only the control characters below U+0020, but a terminal also
/// interprets some from U+007F up, so those are escaped here.
pub fn print_json(value: &impl std::fmt::Display) -> io::Result<()> {
    let escape = |c: char| {
        if c > '~' && c.is_control() {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    print_line(format!("{value:#}").chars().map(escape).collect::<String>())
}

/// Prints a line that is not part of the program's result, with control characters escaped.
pub fn print_to_stderr(text: &str) {
    let _ = writeln!(io::stderr(), "{}", safe(text));
}

/// The style is omitted if stdout is not a terminal or `NO_COLOR` is set.
pub fn bold(safe_text: &str) -> impl std::fmt::Display {
    Style::new().bold().apply_to(safe_text.to_owned())
}

pub fn dim(safe_text: &str) -> impl std::fmt::Display {
    Style::new().dim().apply_to(safe_text.to_owned())
}

fn width() -> Option<usize> {
    Term::stdout()
        .size_checked()
        .map(|(_, columns)| columns.into())
}
