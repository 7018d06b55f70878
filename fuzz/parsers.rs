//! Fuzzes the parser that `PARSER` names. One target for all of them saves linking each.

#![no_main]

use std::sync::LazyLock;

static PARSER: LazyLock<String> = LazyLock::new(|| std::env::var("PARSER").expect("PARSER is set"));

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| zmcp::fuzzing::check(&PARSER, bytes));
