//! The conversation, as Ollama's messages, and how much context it takes.

use std::collections::VecDeque;

use serde_json::{Value, json};

/// The messages, grouped into turns. Each turn starts with the user's question.
#[derive(Default)]
pub struct History(VecDeque<Vec<Value>>);

impl History {
    pub fn begin_turn(&mut self, question: &str) {
        self.0
            .push_back(vec![json!({ "role": "user", "content": question })]);
    }

    pub fn push(&mut self, message: Value) {
        self.0
            .back_mut()
            .into_iter()
            .for_each(|turn| turn.push(message.clone()));
    }

    pub fn drop_turn_if_unanswered(&mut self) {
        if self.0.back().is_some_and(|turn| turn.len() == 1) {
            self.0.pop_back();
        }
    }

    /// Drops the oldest turns until the rest take at most `room` tokens or one is left. Returns how
    /// many were dropped.
    pub fn shorten_to(&mut self, room: usize) -> usize {
        let before = self.0.len();
        while self.0.len() > 1 && self.tokens() > room {
            self.0.pop_front();
        }
        before - self.0.len()
    }

    pub fn latest_turn_tokens(&self) -> usize {
        self.0.back().into_iter().flatten().map(tokens_in).sum()
    }

    pub fn tokens(&self) -> usize {
        self.messages().map(tokens_in).sum()
    }

    pub fn messages(&self) -> impl Iterator<Item = &Value> {
        self.0.iter().flatten()
    }
}

/// Estimates a token count, erring on the high side. Ollama has no API for counting tokens.
pub fn tokens_in(value: &Value) -> usize {
    let json = value.to_string();
    let words = json
        .split(|c: char| !c.is_ascii_alphabetic())
        .filter(|word| !word.is_empty());
    let others = json
        .chars()
        .filter(|c| !c.is_ascii_alphabetic() && *c != ' ');
    words
        .map(|word| ((word.len() + 1) / 3).max(1))
        .sum::<usize>()
        + others.map(|c| c.len_utf8().div_ceil(2)).sum::<usize>()
}
