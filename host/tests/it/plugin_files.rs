//! What the plugin folder may hold.

use std::fs;

use serde_json::json;

use crate::support::{Client, Home, LATEST, assert_mentions, library, names};

const HELLO_TOOLS: [&str; 4] = ["add", "echo", "get_server_time", "say_hello"];

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_cannot_be_a_plugin_is_skipped_with_its_reason() {
    let hello = fs::read(library("hello")).unwrap();
    let mut other_machine = hello.clone();
    other_machine[18..20].copy_from_slice(&243u16.to_le_bytes());
    let mut no_export = hello.clone();
    memchr::memmem::find_iter(&hello, b"_1as_0lib_1header").for_each(|at| no_export[at + 1] = b'x');
    let cases = [
        ("libempty.so", Vec::new(), "empty"),
        (
            "libtext.so",
            b"this is a text with a misleading name".to_vec(),
            "not a shared library",
        ),
        ("libhalf.so", hello[..hello.len() / 2].to_vec(), "truncated"),
        (
            "libriscv.so",
            other_machine,
            "built for riscv64, but this machine is",
        ),
        ("libplain.so", no_export, "not a zmcp plugin"),
        (
            "libforeign.so",
            fs::read(library("foreign")).unwrap(),
            "another ABI",
        ),
        ("notes.txt", hello.clone(), "ends in .so"),
    ];
    let home = Home::new();
    home.write("plugins/Hello.SO", &hello);
    for (name, bytes, _) in &cases {
        home.write(&format!("plugins/{name}"), bytes);
    }
    let mut client = home.serve();
    assert_eq!(names(&client.list("tools")), HELLO_TOOLS);
    let log = client.finish();
    for (name, _, reason) in cases {
        assert_mentions(
            log.lines().find(|line| line.contains(name)).unwrap_or(&log),
            &[name, reason],
        );
    }
}

#[test]
fn a_bad_entry_of_a_spec_is_skipped_and_the_others_are_served() {
    let home = Home::with(&["raw"]);
    let mut client = home.serve();
    assert_eq!(
        client.list("tools"),
        json!([{ "name": "reply_with", "inputSchema": { "type": "object", "properties": {} }, "icons": [] }])
    );
    let log = client.finish();
    for (name, reason) in [
        ("`no_schema`", "inputSchema"),
        ("`not_an_object`", "\"type\": \"object\""),
        ("`remote`", "not a usable JSON Schema"),
        ("`float_header`", "a string, an integer or a boolean"),
        ("`query`", "{?a}"),
    ] {
        assert_mentions(
            log.lines().find(|line| line.contains(name)).unwrap_or(&log),
            &["skipped", reason],
        );
    }
}

#[test]
fn a_duplicate_tool_names_both_files_and_a_prefix_settles_it() {
    let home = Home::new();
    let hello = fs::read(library("hello")).unwrap();
    home.write("plugins/libone.so", &hello)
        .write("plugins/libtwo.so", &hello);
    let mut client = home.serve();
    assert_eq!(names(&client.list("tools")), HELLO_TOOLS);
    let log = client.finish();
    assert_mentions(
        log.lines().find(|line| line.contains("`echo`")).unwrap(),
        &["libone.so", "libtwo.so", "prefix"],
    );

    let mut client = home.write("zmcp.toml", "plugins.two.prefix = 'b'").serve();
    assert_eq!(names(&client.list("tools")).len(), 8);
    assert_eq!(client.text("b_echo", json!({ "message": "hi" })), "hi");
}

#[test]
fn only_and_enabled_choose_the_plugins() {
    let home = Home::with(&["hello", "sampler"]);
    let mut client = Client::start(
        home.command().args(["--only", "hello", "--only", "typo"]),
        LATEST,
    );
    assert_eq!(names(&client.list("tools")), HELLO_TOOLS);
    assert_mentions(&client.finish(), &["`--only typo` names no plugin"]);

    let mut client = home
        .write(
            "zmcp.toml",
            "plugins.sampler.enabled = false\nplugins.absent.enabled = false",
        )
        .serve();
    assert_eq!(names(&client.list("tools")), HELLO_TOOLS);
    assert_mentions(&client.finish(), &["`[plugins.absent]` names no plugin"]);
}

#[test]
#[cfg(target_os = "linux")]
fn the_serving_process_loads_no_plugin() {
    let home = Home::with(&["hello"]);
    let mut client = home.serve();
    client.text("echo", json!({ "message": "" }));
    let maps_a_plugin = |pid: u32| {
        let maps = fs::read_to_string(format!("/proc/{pid}/maps")).unwrap_or_default();
        maps.lines().any(|line| {
            line.contains("r-xp")
                && (line.ends_with("(deleted)") || line.contains(home.user.to_str().unwrap()))
        })
    };
    assert!(!maps_a_plugin(client.child.id()));
    assert!(
        crate::support::descendants(client.child.id())
            .into_iter()
            .any(maps_a_plugin)
    );
}
