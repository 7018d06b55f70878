//! A second copy of a library does not get around the config of the first.

use std::fs;

use serde_json::json;

use crate::support::{Home, assert_mentions, eventually, faulty_build, library};

#[test]
fn a_copy_of_a_configured_plugin_is_not_served_and_check_names_both_files() {
    for copy in ["faulty (1)", "faulty-old", "backup"] {
        for (config, is_served) in [
            ("plugins.faulty.enabled = false", false),
            ("plugins.faulty.scopes = ['admin']", false),
            ("plugins.faulty.read = []", true),
        ] {
            let home = Home::with(&["faulty", "hello"]);
            fs::write(home.plugin(copy), faulty_build(1)).unwrap();
            let mut client = home.configure(&[config]).serve();
            let tools = client.tools();
            assert!(tools.contains(&"echo".to_owned()));
            assert_eq!(
                tools.contains(&"status".to_owned()),
                is_served,
                "{copy}: {config}"
            );
            assert!(!is_served || client.status()["build"] == "0");
            let checked = home.run(&["check"]);
            assert_eq!(checked.code, Some(1));
            let line = checked.stdout.lines().find(|line| line.contains("skipped"));
            let files = [home.plugin(copy), home.plugin("faulty")];
            assert_mentions(
                line.unwrap(),
                &files.each_ref().map(|file| file.to_str().unwrap()),
            );
        }
    }
}

#[test]
fn a_copy_that_is_dropped_in_later_or_has_no_prefix_is_not_served_until_it_has_a_table() {
    let home = Home::with(&["hello"]);
    let original = "[plugins.hello]\nprefix = 'hi'\nscopes = ['admin']";
    let mut client = home.configure(&[original]).serve();
    assert_eq!(client.tools(), [""; 0]);
    fs::copy(library("hello"), home.plugin("second")).unwrap();
    client.wait_for_log("or give it a table of its own, `[plugins.second]`");
    assert_eq!(client.tools(), [""; 0]);
    home.edit(&client, &[original, "[plugins.second]"]);
    eventually("it is served", || client.tools().len() == 4);
}

#[test]
fn a_table_whose_name_is_slightly_off_does_not_leave_its_plugin_unrestricted() {
    for (table, file) in [
        ("faulty", "faulty (1)"),
        ("faulty", "Copy of libfaulty"),
        ("fault", "faulty_tools"),
        ("witness", "faulty"),
        ("fualty", "faulty"),
        ("Faulty", "faulty"),
        ("libfaulty", "faulty"),
        ("'libfaulty.so'", "faulty"),
        ("my-tool", "my_tool"),
    ] {
        let home = Home::with_faulty_as(file);
        home.drop_in(&library("hello"));
        let mut client = home
            .configure(&[&format!("plugins.{table}.enabled = false")])
            .serve();
        assert_eq!(
            client.tools(),
            ["add", "echo", "get_server_time", "say_hello"],
            "{table}"
        );
        assert_mentions(&client.finish(), &["may be meant for it"]);
    }
}

#[test]
fn with_no_config_the_original_keeps_its_tools_and_so_its_data() {
    let home = Home::with(&["filestore"]);
    home.serve()
        .text("file_write", json!({ "path": "a", "content": "kept" }));
    fs::copy(library("filestore"), home.plugin("filestore-old")).unwrap();
    assert_eq!(
        home.serve().text("file_read", json!({ "path": "a" })),
        "kept"
    );
}

#[test]
fn a_disabled_plugin_is_not_loaded_where_no_library_could_be_a_copy_of_it() {
    let home = Home::with(&["faulty", "hello"]);
    let mut client = home
        .configure(&["plugins.faulty.enabled = false\n[plugins.hello]"])
        .serve();
    assert_eq!(client.tools().len(), 4);
    assert!(!client.finish().contains("constructed"));
}
