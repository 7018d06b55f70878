use std::{fs, path::Path, thread};

use proptest::prelude::*;
use zmcp_plugin_api::{Caller, TestPlugin, json};

fn store_in(root: &Path, quota: u64) -> TestPlugin {
    TestPlugin::load().with_settings(json!({ "root": root, "quota": quota }))
}

fn store(quota: u64) -> TestPlugin {
    let plugin = TestPlugin::load();
    let root = plugin.data_dir().to_owned();
    plugin.with_settings(json!({ "root": root, "quota": quota }))
}

fn write(plugin: &TestPlugin, path: &str, content: &str) -> Result<(), String> {
    plugin
        .call("file_write", json!({ "path": path, "content": content }))
        .map(drop)
}

/// Reads a whole file, page by page.
fn read(plugin: &TestPlugin, path: &str) -> Result<String, String> {
    let (mut text, mut offset) = (String::new(), 0u64);
    loop {
        let blocks = plugin.call("file_read", json!({ "path": path, "offset": offset }))?;
        text += blocks[0]["text"].as_str().unwrap();
        let Some(more) = blocks[1]["text"].as_str() else {
            return Ok(text);
        };
        offset = more
            .trim_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .unwrap();
    }
}

fn list(plugin: &TestPlugin) -> String {
    plugin
        .call("file_list", json!({}))
        .unwrap()
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn files_are_written_listed_read_and_deleted() {
    let plugin = store(1000);
    write(&plugin, "a/b/café.md", "one\r\n").unwrap();
    assert!(
        write(&plugin, "a/b/café.md", "two")
            .unwrap_err()
            .contains("overwrite: true")
    );
    assert_eq!(read(&plugin, "./a//b/café.md").unwrap(), "one\r\n");
    plugin
        .call(
            "file_write",
            json!({ "path": "a/b/café.md", "content": "two", "overwrite": true }),
        )
        .unwrap();
    assert_eq!(list(&plugin), "a/b/café.md (3 bytes)\n");
    assert!(
        plugin
            .call("file_delete", json!({ "path": "a" }))
            .unwrap_err()
            .contains("not empty")
    );
    for path in ["a/b/café.md", "a/b", "a"] {
        plugin.call("file_delete", json!({ "path": path })).unwrap();
    }
    assert_eq!(list(&plugin), "There are no files.");
}

#[test]
fn a_leading_byte_order_mark_comes_back_as_it_was_written() {
    let plugin = store(1000);
    write(&plugin, "a.csv", "\u{feff}a,b").unwrap();
    assert_eq!(read(&plugin, "a.csv").unwrap(), "\u{feff}a,b");
    assert_eq!(
        fs::read(plugin.data_dir().join("a.csv")).unwrap(),
        b"\xef\xbb\xbfa,b"
    );
}

#[test]
#[cfg(unix)]
fn no_path_or_link_leaves_the_root() {
    let outer = store(1000);
    let root = outer.data_dir().join("root");
    fs::create_dir(&root).unwrap();
    write(&outer, "secret", "s").unwrap();
    std::os::unix::fs::symlink("..", root.join("up")).unwrap();
    let plugin = store_in(&root, 1000);
    for path in [
        "../secret",
        "up/secret",
        outer.data_dir().join("secret").to_str().unwrap(),
    ] {
        assert!(read(&plugin, path).is_err() && write(&plugin, &format!("{path}2"), "x").is_err());
        assert!(plugin.call("file_delete", json!({ "path": path })).is_err());
    }
    assert_eq!(list(&outer), "root/ (an empty folder)\nsecret (1 bytes)\n");
}

#[test]
fn callers_do_not_see_each_others_files() {
    let anonymous = store(1000);
    let callers = [("a", None), ("a", Some("t")), ("../a", None)].map(|(id, tenant)| {
        store_in(anonymous.data_dir(), 1000).with_caller(Caller::new(id, tenant.map(Into::into)))
    });
    for (number, plugin) in callers.iter().chain([&anonymous]).enumerate() {
        assert_eq!(list(plugin), "There are no files.");
        write(plugin, "mine", &number.to_string()).unwrap();
    }
    // Stored files depend on this name.
    let first =
        ".zmcp-callers/1ad98cfc6e0ed6f94ecdf9ff7b9652b76716d9336d00e679c205d2db624520b4/mine";
    assert_eq!(
        fs::read_to_string(anonymous.data_dir().join(first)).unwrap(),
        "0"
    );
    assert!(
        read(&anonymous, first)
            .unwrap_err()
            .contains("the store's own")
    );
}

#[test]
fn concurrent_writers_stay_within_the_quota_and_only_one_creates_a_file() {
    let plugin = &store(100);
    let successes = |path: fn(usize) -> String| {
        thread::scope(|scope| {
            let writers: Vec<_> = (0..16)
                .map(|number| scope.spawn(move || write(plugin, &path(number), "0123456789")))
                .collect();
            writers
                .into_iter()
                .filter_map(|writer| writer.join().unwrap().ok())
                .count()
        })
    };
    assert_eq!(
        (
            successes(|_| "same".into()),
            successes(|number| number.to_string())
        ),
        (1, 9)
    );
    assert!(
        write(plugin, "more", "x")
            .unwrap_err()
            .contains("quota of 100")
    );
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 16, rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_pages_of_a_long_file_add_up_to_its_text(piece in "[aé語😀\n]{1,7}", is_utf16: bool) {
        let (plugin, text) = (store(0), piece.repeat(9000));
        let utf16: Vec<u8> = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        fs::write(plugin.data_dir().join("long"), if is_utf16 { &utf16 } else { text.as_bytes() }).unwrap();
        prop_assert!(read(&plugin, "long").unwrap() == text);
    }
}
