//! Invariants that our parsers must keep for any input. `fuzz/run` searches for inputs that break
//! them, and the test below replays the inputs in `fuzz/seeds`.

use std::path::Path;

use futures_util::FutureExt;
use serde_json::{Value, value::RawValue};
use zmcp_backends::{library::frame::Header, prompt_files};
use zmcp_common::lines::{Line, Lines};
use zmcp_config::Limits;
use zmcp_plugin_api::wire::{Description, Event, Reply};
use zmcp_protocol::{
    Incoming, JsonText, Message, Mirror, UriTemplate, file_uri,
    schema::{Schema, portable},
};

/// Runs the named parser, and panics if it panics or its output breaks an invariant.
pub fn check(parser: &str, bytes: &[u8]) {
    let two_lines = || str::from_utf8(bytes).ok()?.split_once('\n');
    match parser {
        "messages" => messages(bytes),
        "frames" => frames(bytes),
        "prompts" => prompt(bytes),
        "uris" => two_lines().into_iter().for_each(uris),
        "schemas" => _ = two_lines().and_then(schemas),
        _ => panic!("there is no parser `{parser}`"),
    }
}

fn messages(bytes: &[u8]) {
    const LIMIT: usize = 600;
    let mut lines = Lines::new(bytes, LIMIT);
    while let Some(Ok(Some(line))) = tokio::task::unconstrained(lines.next()).now_or_never() {
        match line {
            Line::TooLong { head, tail } => drop(Incoming::too_large(
                &head,
                &tail,
                Limits::default().message_size,
            )),
            Line::Whole(line) => {
                assert!(line.len() <= LIMIT + 1 && !line.contains(&b'\n'));
                if let Incoming::Single(Message::Request(_)) =
                    Incoming::parse(&line, 8, Limits::default().buffered_size)
                {
                    let json = str::from_utf8(&line).map(|text| {
                        serde_json::from_str::<&RawValue>(
                            text.trim_start_matches('\u{feff}').trim_ascii_start(),
                        )
                    });
                    assert!(matches!(json, Ok(Ok(json)) if json.get().starts_with('{')));
                }
            }
        }
    }
}

fn frames(bytes: &[u8]) {
    let Some((header, payload)) = bytes.split_first_chunk() else {
        return;
    };
    assert!(Header::decode(*header).is_none_or(|decoded| decoded.encode() == *header));
    let _ = (
        serde_json::from_slice::<Event>(payload),
        serde_json::from_slice::<Description>(payload),
    );
    // This text is sent to the client verbatim, so it must be valid and fit on one line.
    if let Ok(Reply::<JsonText>::Text(text)) = serde_json::from_slice(payload) {
        assert!(
            text.decode().is_some()
                && serde_json::to_string(&text).is_ok_and(|json| !json.contains('\n'))
        );
    }
}

fn prompt(bytes: &[u8]) {
    for prompt in ["a.md", "a.json", "a.toml", "a/SKILL.md", "a/system.md"]
        .into_iter()
        .flat_map(|name| prompt_files::parse_file(Path::new("prompts"), Path::new(name), bytes))
    {
        let values = prompt
            .spec
            .arguments
            .iter()
            .map(|argument| (argument.name.clone(), "{{ a }} $ARGUMENTS".to_owned()));
        let _ = prompt.renderer(&values.collect(), 1 << 16)();
        assert!(!prompt.spec.name.is_empty());
    }
}

fn uris((template, uri): (&str, &str)) {
    let _ = UriTemplate::parse(template).map(|template| template.matches(uri));
    let listed = file_uri::as_listed(uri);
    assert!(listed == uri || listed.bytes().all(|byte| byte.is_ascii_graphic()));
}

fn schemas((schema, arguments): (&str, &str)) -> Option<()> {
    let (schema, arguments): (Value, &RawValue) = (
        serde_json::from_str(schema).ok()?,
        serde_json::from_str(arguments.trim()).ok()?,
    );
    let compiled = Schema::compile(&schema).ok()?;
    let listed = portable::flattened(&portable::input(&schema));
    assert!(portable::root_branching(&listed).is_none());
    let _ = (portable::output(&schema), Mirror::find_all(&listed));
    let accepted = compiled.accept(arguments).ok()?;
    assert!(
        compiled.check(&accepted).is_ok()
            && (accepted.get() == arguments.get() || compiled.check(arguments).is_err())
    );
    Some(())
}

#[test]
fn the_seeds_and_findings_pass() {
    let list = |folder: &Path| {
        std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap())
    };
    let mut count = 0;
    for parser in list(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../fuzz/seeds")) {
        for seed in list(&parser.path()) {
            check(
                parser.file_name().to_str().unwrap(),
                &std::fs::read(seed.path()).unwrap(),
            );
            count += 1;
        }
    }
    assert!(count >= 5);
}
