//! Reads lines: with editing, history and completion at a terminal, and without them from a pipe.

use std::{
    io::{self, BufRead, IsTerminal},
    path::PathBuf,
    sync::Arc,
};

use anyhow::Result;
use parking_lot::Mutex;
use rustyline::{
    CompletionType, Config, Context, Editor, Helper, completion::Completer, error::ReadlineError,
    highlight::Highlighter, hint::Hinter, history::FileHistory, validate::Validator,
};
use zmcp_common::{os, text};

use super::{print, print_line, safe};

pub enum InputLine {
    Text(String),
    /// Ctrl-C.
    Interrupted,
    /// Ctrl-D, or the end of a pipe.
    End,
}

pub struct Input {
    editor: Option<Arc<Mutex<Editor<Completions, FileHistory>>>>,
    completions: Completions,
    history: Option<PathBuf>,
}

/// The completion candidates, each a whole line or the start of one.
#[derive(Clone, Default)]
struct Completions(Arc<Mutex<Vec<String>>>);

impl Input {
    /// Commands are kept in `history` between runs.
    pub fn new(history: Option<PathBuf>) -> Result<Self> {
        let completions = Completions::default();
        if !io::stdin().is_terminal() {
            return Ok(Self {
                editor: None,
                completions,
                history,
            });
        }
        let mut editor = Editor::with_config(
            Config::builder()
                .completion_type(CompletionType::List)
                .build(),
        )?;
        editor.set_helper(Some(completions.clone()));
        // The history file does not exist on the first run.
        history
            .iter()
            .for_each(|file| _ = editor.load_history(file));
        Ok(Self {
            editor: Some(Arc::new(Mutex::new(editor))),
            completions,
            history,
        })
    }

    pub fn is_terminal(&self) -> bool {
        self.editor.is_some()
    }

    pub fn set_completions(&self, completions: Vec<String>) {
        *self.completions.0.lock() = completions;
    }

    /// Reads a line and keeps it in the history.
    pub async fn command(&self, prompt: &str) -> Result<InputLine> {
        let line = self.line(prompt).await?;
        if let (InputLine::Text(text), Some(editor)) = (&line, &self.editor) {
            let mut editor = editor.lock();
            editor.add_history_entry(text)?;
            // Failing to save the history is not fatal.
            if let Some(file) = self.history.as_ref().filter(|file| {
                file.parent()
                    .is_some_and(|folder| os::create_private_dir(folder).is_ok())
            }) {
                let _ = editor.append_history(file);
            }
        }
        Ok(line)
    }

    /// Not cancel-safe: the read goes on, and its line is lost.
    pub async fn line(&self, prompt: &str) -> Result<InputLine> {
        let Some(editor) = self.editor.clone() else {
            return piped_line(prompt).await;
        };
        let prompt = prompt.to_owned();
        match tokio::task::spawn_blocking(move || editor.lock().readline(&prompt)).await? {
            Ok(text) => Ok(InputLine::Text(text)),
            Err(ReadlineError::Interrupted) => Ok(InputLine::Interrupted),
            Err(ReadlineError::Eof) => Ok(InputLine::End),
            Err(error) => Err(error.into()),
        }
    }
}

/// Reads a line from a pipe and echoes it, so that the output looks like a session at a terminal.
async fn piped_line(prompt: &str) -> Result<InputLine> {
    print(prompt)?;
    let read = tokio::task::spawn_blocking(|| {
        let mut line = Vec::new();
        io::stdin()
            .lock()
            .read_until(b'\n', &mut line)
            .map(|_| line)
    });
    let bytes = tokio::select! {
        bytes = read => bytes??,
        _ = tokio::signal::ctrl_c() => Vec::new(),
    };
    let text = text::decode(&bytes)
        .ok_or_else(|| anyhow::anyhow!("cannot read the input: {}", text::NOT_TEXT))?;
    let text = text.trim_end_matches(['\r', '\n']);
    print_line(safe(text))?;
    Ok(if bytes.is_empty() {
        InputLine::End
    } else {
        InputLine::Text(text.to_owned())
    })
}

impl Completer for Completions {
    type Candidate = String;

    fn complete(
        &self,
        line: &str,
        position: usize,
        _: &Context,
    ) -> rustyline::Result<(usize, Vec<String>)> {
        let typed = &line[..position];
        let word = typed.rfind(' ').map_or(0, |space| space + 1);
        let all = self.0.lock();
        let words = all
            .iter()
            .filter(|whole| whole.starts_with(typed))
            .filter_map(|whole| whole[word..].split(' ').next());
        let mut words: Vec<String> = words.map(str::to_owned).collect();
        words.sort();
        words.dedup();
        Ok((word, words))
    }
}

impl Hinter for Completions {
    type Hint = String;
}
impl Highlighter for Completions {}
impl Validator for Completions {}
impl Helper for Completions {}
