//! Live reload of plugins and the config, and the cache.

use std::fs;

use serde_json::json;

use crate::support::{
    CACHE, Client, Home, LATEST, assert_mentions, descendants, eventually, faulty_build,
    is_running, library, names,
};

fn wait_for_build(client: &mut Client, build: &str) {
    eventually(&format!("build {build} serves"), || {
        client.status()["build"] == build
    });
}

#[test]
fn adding_replacing_and_deleting_a_library_each_notify() {
    let home = Home::new();
    let mut client = home.serve_in("2025-11-25");
    let notified = |client: &mut Client| {
        assert_eq!(
            client.receive()["method"],
            "notifications/tools/list_changed"
        )
    };
    fs::write(home.plugin("faulty"), faulty_build(0)).unwrap();
    notified(&mut client);
    assert_eq!(client.status()["build"], "0");

    home.replace(home.plugin("faulty"), faulty_build(1));
    notified(&mut client);
    assert_eq!(client.status()["build"], "1");
    // As `cp` does: the same file, the same size.
    fs::write(home.plugin("faulty"), faulty_build(2)).unwrap();
    notified(&mut client);
    assert_eq!(client.status()["build"], "2");
    assert_eq!(home.cached("libraries").len(), 2);

    fs::remove_file(home.plugin("faulty")).unwrap();
    notified(&mut client);
    assert_eq!(client.list("tools"), json!([]));
    eventually("nothing of it is left", || {
        descendants(client.child.id()).is_empty() && home.cached("libraries").is_empty()
    });
    client.finish();
}

#[test]
fn a_call_in_flight_finishes_on_the_old_code() {
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    let old = client.worker();
    home.hold(&mut client, "old");
    fs::write(home.plugin("faulty"), faulty_build(1)).unwrap();
    wait_for_build(&mut client, "1");
    fs::remove_file(home.plugin("faulty")).unwrap();
    eventually("it is gone", || client.list("tools") == json!([]));
    home.release("old");
    assert_eq!(
        client.receive()["result"]["structuredContent"]["build"],
        "0"
    );
    eventually("the old worker is gone", || !is_running(old));
}

#[test]
fn a_broken_replacement_leaves_the_last_good_build_even_for_a_new_worker() {
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    client.list("tools");
    let next = faulty_build(1);
    for (bytes, reason) in [
        (&next[..next.len() / 2], "truncated"),
        (&fs::read(library("foreign")).unwrap(), "another ABI"),
    ] {
        fs::write(home.plugin("faulty"), bytes).unwrap();
        assert_mentions(
            &client.wait_for_log(reason),
            &["the last good version stays"],
        );
        assert_eq!(client.status()["build"], "0");
        client.error("fail", json!({ "how": "abort" }));
    }
    fs::write(home.plugin("faulty"), next).unwrap();
    wait_for_build(&mut client, "1");
}

#[test]
fn a_library_that_hangs_while_loading_holds_up_no_other() {
    let home = Home::new();
    let mut client = home.serve();
    client.list("tools");
    fs::copy(library("faulty"), home.plugin("hangs")).unwrap();
    eventually("it is loading", || {
        !descendants(client.child.id()).is_empty()
    });
    home.drop_in(&library("hello"));
    eventually("hello is served", || {
        names(&client.list("tools")).contains(&"echo")
    });
    assert!(!client.finish().contains("did not load"));
}

#[test]
fn a_good_edit_of_the_config_applies_and_a_broken_one_does_not() {
    let home = Home::with(&["faulty", "hello"]);
    let mut client = home.serve();
    let edit = |config: &str| home.replace(home.path("zmcp.toml"), config);
    let worker = client.worker();
    home.write("more/extra.md", "text");
    edit(
        "plugins.hello.prefix = 'hi'\nfolders.prompts = ['more']\nlimits.resource_size = 1\nlimits.calls_in_flight = 7",
    );
    eventually("it applies", || {
        names(&client.list("tools")).contains(&"hi_echo")
            && names(&client.list("prompts")) == ["extra"]
    });
    client.wait_for_log("the change to `limits.calls_in_flight` needs a restart");
    assert_eq!(client.worker(), worker);

    edit("plugins.hello.prefix = ");
    assert_mentions(
        &client.wait_for_log("the last good config stays"),
        &["zmcp.toml:1:"],
    );
    assert_eq!(
        client.text("hi_echo", json!({ "message": "still" })),
        "still"
    );

    edit("plugins.hello.enabled = false\nplugins.faulty.settings.depth = 3");
    eventually("it applies", || {
        client.status()["settings"]["depth"] == 3 && client.list("resources") == json!([])
    });
    edit("plugins.faulty.settings.depth = 'deep'");
    assert_mentions(
        &client.wait_for_log("[plugins.faulty.settings]"),
        &["skipped", "`depth`"],
    );
    client.wait_for_tools(&["add", "echo", "get_server_time", "say_hello"]);
}

/// Whether a start ran the plugin's code in order to list its tools.
fn runs_the_plugin_to_list(home: &Home) -> bool {
    let mut client = home.serve();
    assert!(names(&client.list("tools")).contains(&"status"));
    eventually("no worker is running", || {
        descendants(client.child.id()).is_empty()
    });
    client.finish().contains("[faulty] constructed")
}

#[test]
fn a_warm_cache_starts_no_worker_and_a_stale_or_corrupt_one_is_rebuilt() {
    let home = Home::with(&["faulty"]);
    assert!(runs_the_plugin_to_list(&home) && !runs_the_plugin_to_list(&home));

    let modified = home
        .plugin("faulty")
        .metadata()
        .unwrap()
        .modified()
        .unwrap();
    fs::write(home.plugin("faulty"), faulty_build(1)).unwrap();
    // Only Unix notices a change that keeps a file's size and times.
    if cfg!(unix) {
        fs::File::open(home.plugin("faulty"))
            .unwrap()
            .set_modified(modified)
            .unwrap();
    }
    assert!(runs_the_plugin_to_list(&home));

    for file in home.cached("libraries") {
        let mut bytes = fs::read(&file).unwrap();
        let at = memchr::memmem::find(&bytes, b"status").unwrap();
        bytes[at] = b'x';
        fs::write(&file, bytes).unwrap();
        assert!(runs_the_plugin_to_list(&home) && !runs_the_plugin_to_list(&home));
    }
    assert_eq!(home.serve().status()["build"], "1");
}

#[test]
fn a_cache_that_is_damaged_later_or_cannot_be_written_does_no_harm() {
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    client.list("tools");
    home.cached("libraries")
        .iter()
        .for_each(|file| fs::write(file, "damaged").unwrap());
    assert_eq!(client.status()["build"], "0");
    client.finish();

    fs::remove_dir_all(home.in_user(CACHE)).unwrap();
    home.write(&format!("../{CACHE}"), "a file, not a folder");
    let mut client = home.serve();
    assert_eq!(client.status()["build"], "0");
    client.finish();
}

#[test]
fn a_load_that_failed_for_a_passing_reason_is_tried_again() {
    let home = Home::with(&["faulty"]);
    // With no cache and no temporary folder there is nowhere to copy it, as on a full disk.
    home.write(&format!("../{CACHE}"), "a file, not a folder");
    let nowhere = [("TMPDIR", "/no/such"), ("TMP", "/no/such")];
    let mut client = Client::start(home.command().envs(nowhere), LATEST);
    assert_eq!(client.tools(), [""; 0]);
    client.wait_for_log("cannot make a private copy");
    fs::remove_file(home.in_user(CACHE)).unwrap();
    eventually("it is served", || {
        client.tools().contains(&"status".to_owned())
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_noexec_cache_is_named_and_done_without() {
    let home = Home::with(&["faulty"]);
    assert_eq!(home.serve().status()["build"], "0");
    let noexec = |folder| {
        format!(
            "mkdir -p {folder} && mount --bind {folder} {folder} && mount -o remount,bind,noexec {folder}"
        )
    };
    let Some(mut command) = home.command_in_namespace(&noexec("~/.cache")) else {
        return;
    };
    let mut client = Client::start(&mut command, LATEST);
    assert_eq!(client.status()["build"], "0");
    assert_mentions(&client.finish(), &["mounted noexec", "XDG_CACHE_HOME"]);

    let both = format!(
        "{} && {} && export TMPDIR=~/tmp",
        noexec("~/.cache"),
        noexec("~/tmp")
    );
    let checked =
        crate::support::Ran::of(home.command_in_namespace(&both).unwrap().arg("check"), "");
    assert_mentions(
        &checked.stdout,
        &["skipped", "mounted noexec", "XDG_CACHE_HOME"],
    );
}
