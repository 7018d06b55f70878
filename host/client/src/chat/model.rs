//! Asks a model for its next message, with a context window that grows as needed.

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    history::{History, tokens_in},
    ollama::{Ollama, OllamaError},
    unless_interrupted,
};
use crate::terminal::{print, print_line, print_to_stderr, safe};

/// The context grows in steps, because each change makes Ollama reload the model.
const CONTEXT_STEP: usize = 4096;
/// History alone never grows the context beyond this, since more would exhaust a small machine.
const CONTEXT_FOR_HISTORY: usize = 32_768;
const ROOM_FOR_ANSWER: usize = 1024;
/// For a model that thinks first. Its thoughts count against the same limit as its answer.
const ROOM_FOR_THOUGHTS: usize = 7168;

#[derive(Clone)]
pub struct Model {
    ollama: Ollama,
    pub name: String,
    pub may_have_tools: bool,
    thinks: bool,
    max_context: usize,
    context: usize,
}

#[derive(Default)]
pub struct Reply {
    pub text: String,
    pub tool_calls: Vec<Value>,
}

impl Model {
    pub async fn find(ollama: Ollama, name: &str) -> Result<Self, OllamaError> {
        let shown = ollama.show(name).await?;
        let has = |wanted: &str| {
            Some(
                shown["capabilities"]
                    .as_array()?
                    .iter()
                    .any(|capability| capability == wanted),
            )
        };
        let length = shown["model_info"]
            .as_object()
            .into_iter()
            .flatten()
            .find(|(key, _)| key.ends_with(".context_length"));
        let max_context = length
            .and_then(|(_, length)| length.as_u64())
            .map_or(CONTEXT_FOR_HISTORY, |length| length as usize);
        Ok(Self {
            ollama,
            name: name.to_owned(),
            may_have_tools: has("tools").unwrap_or(true),
            thinks: has("thinking").unwrap_or(false),
            max_context,
            context: 0,
        })
    }

    /// Requests the model's next message. `request` holds `tools` or `format`. The reply is printed
    /// as it streams in, unless the request has a `format`.
    pub async fn continue_from(
        &mut self,
        system: &str,
        history: &mut History,
        mut request: Value,
    ) -> Result<Reply> {
        let system = json!({ "role": "system", "content": system });
        let fixed = tokens_in(&system) + tokens_in(&request["tools"]);
        let prompt = self.make_room(fixed, history)?;
        let is_shown = request.get("format").is_none();
        request["model"] = json!(self.name);
        request["messages"] = [&system]
            .into_iter()
            .chain(history.messages())
            .cloned()
            .collect();
        request["stream"] = json!(true);
        // Without these, Ollama silently truncates a long prompt and answers 200.
        request["truncate"] = json!(false);
        request["options"] = json!({ "num_ctx": self.context, "num_predict": if is_shown { self.context - prompt } else { self.room_for_reply() } });

        let mut reply = Reply::default();
        let mut stop_reason =
            unless_interrupted(self.stream_reply(&request, &mut reply, is_shown)).await;
        let has_only_thought = self.thinks && reply.text.is_empty() && reply.tool_calls.is_empty();
        if has_only_thought && stop_reason.as_ref().is_ok_and(|reason| reason == "length") {
            print_to_stderr(
                "The model ran out of room while thinking, so it is asked to answer directly.",
            );
            request["think"] = json!(false);
            stop_reason =
                unless_interrupted(self.stream_reply(&request, &mut reply, is_shown)).await;
        }
        if is_shown && !reply.text.is_empty() && !reply.text.ends_with('\n') {
            print_line("")?;
        }
        if stop_reason? == "length" && is_shown {
            print_to_stderr("The answer was cut off at the end of the context.");
        }
        Ok(reply)
    }

    fn room_for_reply(&self) -> usize {
        let wanted = ROOM_FOR_ANSWER + if self.thinks { ROOM_FOR_THOUGHTS } else { 0 };
        wanted.min(self.max_context / 4)
    }

    /// Drops old history and grows the context until the prompt fits. `fixed` is the token count of
    /// the system prompt and the tools. Returns the token count of the whole prompt.
    fn make_room(&mut self, fixed: usize, history: &mut History) -> Result<usize> {
        let (reserve, least) = (self.room_for_reply(), fixed + history.latest_turn_tokens());
        ensure!(
            least + reserve <= self.max_context,
            "this takes about {least} tokens with the tools, and {} has room for {}; shorten it, or choose another model",
            self.name,
            self.max_context - reserve,
        );
        let dropped = history.shorten_to(
            self.max_context
                .min(CONTEXT_FOR_HISTORY)
                .saturating_sub(fixed + reserve),
        );
        if dropped > 0 {
            print_to_stderr(&format!(
                "The oldest history was dropped to fit the context: {dropped} of the questions, with their answers."
            ));
        }
        let prompt = fixed + history.tokens();
        self.context = self
            .context
            .max((prompt + reserve).next_multiple_of(CONTEXT_STEP))
            .min(self.max_context);
        Ok(prompt)
    }

    /// Streams the model's message into `reply`, and returns why the model stopped.
    async fn stream_reply(
        &self,
        request: &Value,
        reply: &mut Reply,
        is_shown: bool,
    ) -> Result<Value> {
        let mut chunks = self.ollama.chat(request).await?;
        loop {
            let mut chunk = chunks.next().await?;
            let text = chunk["message"]["content"].as_str().unwrap_or_default();
            if is_shown {
                print(safe(text))?;
            }
            reply.text += text;
            reply.tool_calls.extend_from_slice(
                chunk["message"]["tool_calls"]
                    .as_array()
                    .map_or(&[], Vec::as_slice),
            );
            if chunk["done"] == true {
                return Ok(chunk["done_reason"].take());
            }
        }
    }
}
