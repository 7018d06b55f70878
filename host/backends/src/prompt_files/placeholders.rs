//! Finds the placeholders in a Markdown file that is no template: those of Claude Code, VS Code and fabric.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Range,
    sync::LazyLock,
};

use indexmap::IndexMap;
use regex::{Captures, Regex};
use zmcp_protocol::PromptArgument;

use super::{
    Dialect,
    slots::{ALL_WORDS, Slot, Slots},
};

static PLACEHOLDER: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?x)
        (?<escape>\\)?\$(?:
            ARGUMENTS\[(?<index>[0-9]{1,2})\]
            | (?<number>[0-9](?:[0-9a-zA-Z]|[.,][0-9])*)
            | (?<word>[a-zA-Z_][\w-]*)
        )
        | \$\{input:(?<input>[^:|{}\s]+)(?:[:|](?<hint>[^{}\n]*))?\}
        | \$\{(?<variable>\w+)\}
        | \{\{\x20?(?<braced>[a-zA-Z_]\w*)\x20?\}\}
        | (?<other>\$\{input:[^{}\n]*\}|\#file:[\w./-]+)
        | (?m:^|\x20)(?:(?<command>!`[^`\n]+`|```!)|(?<file>@[\w./~-]*/[\w-]+\.[a-z]+))";
    Regex::new(pattern).expect("a valid pattern")
});

/// A fenced block of code, or code within a line.
static CODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"(?ms)^[ \t]*```.*?^[ \t]*```|`[^`\n]+`").expect("a valid pattern")
});

/// One argument's part of a hint such as `[issue] <branch>`.
static PART_OF_HINT: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\[[^\]]*\]|<[^>]*>").expect("a valid pattern"));

/// What VS Code fills in from its editor, each with a description.
const EDITOR_VARIABLES: [(&str, &str); 8] = [
    ("file", "The file's path"),
    ("fileBasename", "The file's name"),
    (
        "fileBasenameNoExtension",
        "The file's name, without its extension",
    ),
    ("fileDirname", "The file's folder"),
    ("selectedText", "The selected text"),
    ("selection", "The selected text"),
    ("workspaceFolder", "The project's folder"),
    (
        "workspaceFolderBasename",
        "The name of the project's folder",
    ),
];

/// Where Claude Code puts the user's words if the text has no place for them.
const APPENDED_WORDS: (&str, &str) = ("\n\nARGUMENTS: ", ALL_WORDS);

/// What a file says about its arguments, outside its text.
pub struct Declared<'a> {
    pub dialect: &'a Dialect,
    pub hint: Option<&'a str>,
    /// Claude Code's `arguments: [issue, branch]`.
    pub names: &'a [String],
}

pub struct Found {
    pub arguments: Vec<PromptArgument>,
    pub slots: Slots,
    /// What looks like a placeholder but stays as it is written.
    pub unfilled: Vec<Range<usize>>,
}

#[derive(Clone, Copy, PartialEq)]
enum Code {
    Block,
    Inline,
}

struct Finder<'a> {
    text: &'a str,
    declared: Declared<'a>,
    code: Vec<(Range<usize>, Code)>,
    positional: BTreeMap<usize, String>,
    /// The other arguments, in the order of their first use.
    named: IndexMap<String, PromptArgument>,
    slots: Vec<(Range<usize>, Slot)>,
    unfilled: Vec<Range<usize>>,
}

pub fn find(text: &str, declared: Declared) -> Found {
    let kind_of = |code: &str| {
        if code.contains('\n') {
            Code::Block
        } else {
            Code::Inline
        }
    };
    let mut finder = Finder {
        text,
        code: CODE
            .find_iter(text)
            .map(|code| (code.range(), kind_of(code.as_str())))
            .collect(),
        positional: declared.names.iter().cloned().enumerate().collect(),
        declared,
        named: IndexMap::new(),
        slots: Vec::new(),
        unfilled: Vec::new(),
    };
    let digits = finder.digits_of_arguments();
    for found in PLACEHOLDER.captures_iter(text) {
        match found.name("escape") {
            Some(backslash) => finder.unescape(backslash.range(), &found),
            None => finder.add(&found, &digits),
        }
    }
    finder.finish()
}

impl Finder<'_> {
    /// `$5` may be a price. So a digit is an argument only if it is the first, follows another, or has a
    /// name or a hint.
    fn digits_of_arguments(&self) -> BTreeSet<usize> {
        if !self.takes_words() && !self.looks_positional() {
            return BTreeSet::new();
        }
        let used: BTreeSet<usize> = (PLACEHOLDER.captures_iter(self.text))
            .filter_map(|found| self.digit(&found))
            .collect();
        let announced = self.declared.names.len().max(self.parts_of_hint().len());
        used.into_iter().fold(BTreeSet::new(), |mut digits, digit| {
            if digit < announced.max(2) || digits.contains(&(digit - 1)) {
                digits.insert(digit);
            }
            digits
        })
    }

    /// For a file that declares no arguments: whether its `$0` or `$1` can hardly be anything else.
    fn looks_positional(&self) -> bool {
        let any = |holds: &dyn Fn(&Captures) -> bool| {
            PLACEHOLDER
                .captures_iter(self.text)
                .any(|found| holds(&found))
        };
        let is_in_prose = |found: &Captures| self.code_around(found.get_match().start()).is_none();
        let has_in_prose =
            |digit| any(&|found| self.digit(found) == Some(digit) && is_in_prose(found));
        let has_prices = any(&|found| found.name("number").is_some_and(|number| number.len() > 1));
        any(&|found| found.name("index").is_some())
            || !has_prices
                && (has_in_prose(0) || has_in_prose(1) && !self.text.contains("$ARGUMENTS"))
    }

    fn digit(&self, found: &Captures) -> Option<usize> {
        let number = found.name("number").filter(|number| number.len() == 1)?;
        // Unless the file says that it takes arguments, `$1` in a block of code belongs to that code.
        let is_sample =
            !self.takes_words() && self.code_around(number.start()) == Some(Code::Block);
        let is_text = is_sample
            || found.name("escape").is_some()
            || matches!(self.declared.dialect, Dialect::Pattern | Dialect::VsCode);
        number.as_str().parse().ok().filter(|_| !is_text)
    }

    fn add(&mut self, found: &Captures, digits: &BTreeSet<usize>) {
        let (range, part) = (found.get_match().range(), |name| {
            Some(found.name(name)?.as_str())
        });
        let position = (part("index").and_then(|index| index.parse().ok()))
            .or_else(|| self.digit(found).filter(|digit| digits.contains(digit)));
        if let Some(position) = position {
            let name = self.positional.entry(position);
            let name = name.or_insert_with(|| format!("arg{position}")).clone();
            self.slots.push((range, Slot::ValueIfGiven(name)));
        } else if let Some((written, name)) = part("word").and_then(|word| self.argument_in(word)) {
            let range = range.start..range.start + "$".len() + written.len();
            self.slots.push((range, Slot::Value(name.to_owned())));
        } else if let Some(name) = part("input") {
            self.declare(name, part("hint")).required = true;
            self.slots.push((range, Slot::Value(name.to_owned())));
        } else if let Some(name) = part("variable") {
            self.add_variable(name, range);
        } else if let Some(name) = part("braced") {
            self.add_braced(name, range);
        } else if let Some(command) = found.name("command") {
            self.unfilled.push(command.range());
        } else if let Some(other) = found.name("other").or(found.name("file")) {
            self.unfilled.extend(
                self.code_around(other.start())
                    .is_none()
                    .then(|| other.range()),
            );
        } else if self.digit(found).is_some_and(|digit| digit < 2)
            && self.code_around(range.start).is_some()
        {
            self.unfilled.push(range);
        }
    }

    fn add_variable(&mut self, name: &str, range: Range<usize>) {
        if let Some((_, description)) = EDITOR_VARIABLES.iter().find(|(own, _)| *own == name) {
            self.declare(name, Some(description));
            self.slots
                .push((range, Slot::ValueIfGiven(name.to_owned())));
        } else if let ("CLAUDE_SKILL_DIR", Dialect::Skill(folder)) = (name, self.declared.dialect) {
            self.slots
                .push((range, Slot::Fixed(folder.display().to_string())));
        } else if name.starts_with("CLAUDE_") || self.code_around(range.start).is_none() {
            self.unfilled.push(range);
        }
    }

    fn add_braced(&mut self, name: &str, range: Range<usize>) {
        if self.code_around(range.start).is_some() && name != "input" {
            return;
        }
        if *self.declared.dialect == Dialect::Pattern && !name.contains(char::is_uppercase) {
            self.declare(name, None);
            self.slots
                .push((range, Slot::ValueIfGiven(name.to_owned())));
        } else if self.code_around(range.start).is_none() {
            self.unfilled.push(range);
        }
    }

    /// In a file that takes arguments, `\$1` is the text `$1`.
    fn unescape(&mut self, backslash: Range<usize>, found: &Captures) {
        let is_placeholder = match found.name("word") {
            Some(word) => self.argument_in(word.as_str()).is_some(),
            None => self.takes_words(),
        };
        if is_placeholder {
            self.slots.push((backslash, Slot::Fixed(String::new())));
        }
    }

    /// Returns the start of a word that names an argument, as in `$issue-notes`, and that argument.
    fn argument_in<'w>(&self, word: &'w str) -> Option<(&'w str, &'w str)> {
        let starts = word.rmatch_indices('-').map(|(end, _)| &word[..end]);
        [word].into_iter().chain(starts).find_map(|start| {
            let is_declared = self.declared.names.iter().any(|name| name == start);
            match start {
                "ARGUMENTS" => Some((start, ALL_WORDS)),
                _ => is_declared.then_some((start, start)),
            }
        })
    }

    fn finish(mut self) -> Found {
        let uses = |wanted: &str| {
            (self.slots.iter()).any(|(_, slot)| {
                matches!(slot, Slot::Value(name) | Slot::ValueIfGiven(name) if name == wanted)
            })
        };
        let uses_all_words = uses(ALL_WORDS);
        let uses_any_word = uses_all_words || self.positional.values().any(|name| uses(name));
        let appended = match self.declared.dialect {
            Dialect::Pattern => (!uses("input")).then_some(("\n\n", "input")),
            // Its `$1` may be a price, which must not use up what the user has typed.
            Dialect::Skill(_) if !self.takes_words() => (!uses_all_words).then_some(APPENDED_WORDS),
            _ => (self.takes_words() && !uses_any_word).then_some(APPENDED_WORDS),
        };
        // An argument for free text comes last, since a client fills the others with one word each.
        if *self.declared.dialect == Dialect::Pattern {
            self.named.shift_remove("input");
            self.declare("input", Some("The text to work on"));
        } else if uses_all_words || appended.is_some() && self.declared.names.is_empty() {
            let further = (!self.positional.is_empty()).then_some("Any further words");
            self.declare(ALL_WORDS, further.or(self.declared.hint));
        }
        let hints = self.parts_of_hint();
        let positional = self
            .positional
            .values()
            .enumerate()
            .map(|(place, name)| PromptArgument {
                name: name.clone(),
                description: hints
                    .get(place)
                    .copied()
                    .or(self.declared.hint)
                    .map(str::to_owned),
                ..PromptArgument::default()
            });
        let mut arguments =
            IndexMap::<_, _>::from_iter(positional.map(|own| (own.name.clone(), own)));
        arguments.extend(self.named);
        Found {
            arguments: arguments.into_values().collect(),
            slots: Slots {
                text: self.text.to_owned(),
                slots: self.slots,
                positional: self.positional,
                appended,
            },
            unfilled: self.unfilled,
        }
    }

    fn declare(&mut self, name: &str, description: Option<&str>) -> &mut PromptArgument {
        let argument = self.named.entry(name.to_owned()).or_default();
        argument.name = name.to_owned();
        argument.description = argument
            .description
            .take()
            .or(description.map(str::to_owned));
        argument
    }

    fn takes_words(&self) -> bool {
        self.declared.hint.is_some() || !self.declared.names.is_empty()
    }

    fn parts_of_hint(&self) -> Vec<&str> {
        let parts = PART_OF_HINT.find_iter(self.declared.hint.unwrap_or_default());
        parts.map(|part| part.as_str()).collect()
    }

    fn code_around(&self, offset: usize) -> Option<Code> {
        let next = self.code.partition_point(|(range, _)| range.end <= offset);
        let (range, kind) = self.code.get(next)?;
        range.contains(&offset).then_some(*kind)
    }
}
