//! What a plugin is granted, and what it is refused.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::json;

use super::{access, may, reaches_sockets};
use crate::support::{CACHE, Client, DATA, Home, LATEST, assert_mentions, eventually, names};

#[test]
fn a_plugin_that_declares_nothing_has_only_its_own_folders() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = Client::start(home.command().env("SECRET", "x"), LATEST);
    let environment = client.status()["environment"].take();
    let temporary = environment["TMPDIR"].as_str().unwrap();
    let own_home = environment["HOME"].as_str().unwrap();
    assert_eq!(
        environment,
        json!({ "HOME": own_home, "TMPDIR": temporary })
    );
    assert!(Path::new(own_home).starts_with(home.in_user(CACHE)));
    for folder in [home.data("faulty"), temporary.into(), own_home.into()] {
        assert_eq!(access(&mut client, &folder), (true, true));
    }
    for folder in [
        home.user.clone(),
        home.path(""),
        home.path("plugins"),
        home.data("other"),
        home.in_user(CACHE),
    ] {
        assert_eq!(access(&mut client, &folder), (false, false), "{folder:?}");
    }
    symlink(&home.user, home.data("faulty/way_out")).unwrap();
    assert_eq!(
        access(&mut client, &home.data("faulty/way_out")),
        (false, false)
    );
    assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
    assert!(!may(&mut client, "shell", "true"));
    assert_eq!(
        client.listed("tools", "witness")["description"],
        "read while loading: Some(false)"
    );
}

#[test]
fn no_plugin_can_signal_or_inspect_the_host() {
    require_the_sandbox!();
    for name in ["faulty", "needy"] {
        let home = Home::with_faulty_as(name);
        let mut client = home.serve();
        let (host, worker) = (client.child.id(), client.worker());
        assert!(may(&mut client, "signal", worker));
        assert!(!may(&mut client, "signal", host));
        if cfg!(target_os = "linux") {
            assert!(!may(&mut client, "limit", host));
            assert!(!may(&mut client, "read", format!("/proc/{host}/environ")));
        }
    }
}

#[test]
fn a_descriptor_that_the_host_inherited_does_not_reach_a_plugin() {
    let home = Home::with(&["faulty"]);
    let mut command = home.desktop_command("sh");
    command
        .args(["-c", "exec \"$0\" 9</dev/zero"])
        .arg(crate::support::zmcp())
        .env("ZMCP_HOME", home.path(""));
    let message = Client::start(&mut command, LATEST)
        .error("attempt", json!({ "action": "descriptor", "target": "9" }));
    assert_mentions(&message, &["Bad file descriptor"]);
}

#[test]
fn a_plugin_gets_what_it_declares_and_so_do_its_programs() {
    require_the_sandbox!();
    let home = Home::with_faulty_as("needy");
    home.write("zmcp.toml", "server.signing_key = '${KEY}'")
        .write("../readable/b", "");
    let mut client = Client::start(
        home.command().envs([
            ("WANTED", "yes"),
            ("SECRET", "x"),
            ("KEY", "the key that signs sessions"),
        ]),
        LATEST,
    );
    let mut variables: Vec<String> = client.status()["environment"]
        .as_object()
        .unwrap()
        .keys()
        .cloned()
        .collect();
    variables.sort();
    assert_eq!(
        variables,
        ["HOME", "LOGNAME", "PATH", "TMPDIR", "USER", "WANTED"]
    );
    assert_eq!(
        access(&mut client, &home.user.join("readable")),
        (true, false)
    );
    assert_eq!(
        access(&mut client, &home.user.join("writable")),
        (true, true)
    );
    assert_eq!(
        access(&mut client, &home.user.join("other")),
        (false, false)
    );
    assert_eq!(reaches_sockets(&mut client, &home), [true; 4]);
    assert!(may(&mut client, "read", "/etc/hosts") && !may(&mut client, "read", "/etc/passwd"));
    assert!(may(
        &mut client,
        "shell",
        format!("cat {}/readable/b", home.user.display())
    ));
    assert!(!may(
        &mut client,
        "shell",
        format!("cat {}", home.path("zmcp.toml").display())
    ));
}

#[test]
fn the_operators_config_replaces_each_need() {
    require_the_sandbox!();
    let home = Home::with_faulty_as("needy");
    home.write("../readable/b", "").write("../instead/b", "");
    home.write("zmcp.toml", "[plugins.needy]\nread = ['../instead']\nwrite = []\nnetwork = false\nenv = ['SECRET']\nprograms = false");
    let mut client = Client::start(
        home.command()
            .envs([("WANTED", "yes"), ("SECRET", "x"), ("DEPTH", "1")]),
        LATEST,
    );
    let status = client.status();
    assert_eq!(
        json!([
            status["environment"]["SECRET"],
            status["environment"]["WANTED"],
            status["settings"]["depth"]
        ]),
        json!(["x", null, null])
    );
    assert_eq!(
        access(&mut client, &home.user.join("instead")),
        (true, false)
    );
    for folder in ["readable", "writable", "home/resources"] {
        assert_eq!(access(&mut client, &home.user.join(folder)), (false, false));
    }
    assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
    assert!(!may(&mut client, "shell", "true"));

    let mut client = home
        .write("zmcp.toml", "plugins.needy.sandbox = false")
        .serve();
    assert_eq!(access(&mut client, &home.user), (true, true));
    // The first list comes from the cache, and is refreshed in the background once a worker runs.
    eventually("the unconfined worker's spec is listed", || {
        client.listed("tools", "witness")["description"] == "read while loading: Some(true)"
    });
}

#[test]
fn only_the_operator_can_grant_what_reaches_zmcps_own_files() {
    require_the_sandbox!();
    let home = Home::with_faulty_as("greedy");
    home.write("zmcp.toml", "")
        .write("../readable/b", "")
        .write(&format!("../{DATA}/data/other/b"), "");
    symlink(home.path(""), home.user.join("link")).unwrap();
    let mut client = Client::start(home.command().arg(home.path("")), LATEST);
    assert_eq!(
        access(&mut client, &home.user.join("readable")),
        (true, false)
    );
    for folder in [
        home.path(""),
        home.path("plugins"),
        home.data("other"),
        home.in_user(CACHE),
    ] {
        assert_eq!(access(&mut client, &folder), (false, false), "{folder:?}");
    }
    assert!(!may(&mut client, "read", home.path("zmcp.toml").display()));
    let expected = [
        "may not read /, which reaches zmcp's config",
        "`plugins.greedy.write` in zmcp.toml: write = [\"",
        "not an absolute path",
    ];
    assert_mentions(&client.finish(), &expected);

    let mut client = home
        .write("zmcp.toml", "plugins.greedy.read = ['~']")
        .serve();
    assert!(may(&mut client, "read", home.path("zmcp.toml").display()));
    assert_mentions(
        &client.finish(),
        &["as configured, although that reaches zmcp's config"],
    );
}

#[test]
fn a_link_widens_no_grant() {
    require_the_sandbox!();
    let home = Home::new();
    home.write(
        "../writable/library",
        fs::read(crate::support::library("faulty")).unwrap(),
    );
    symlink(home.user.join("writable/library"), home.plugin("needy")).unwrap();
    let mut client = home.serve();
    assert!(!may(
        &mut client,
        "write",
        home.user.join("writable/library").display()
    ));
    assert_mentions(&client.finish(), &["reaches a plugin's library"]);

    home.write("../outer/a", "").write(
        "zmcp.toml",
        "plugins.needy.write = ['~/outer', '~/outer/inner']",
    );
    symlink(&home.user, home.user.join("outer/inner")).unwrap();
    let mut client = home.serve();
    assert_eq!(
        [home.user.join("outer"), home.path("")].map(|folder| access(&mut client, &folder)),
        [(true, true), (false, false)]
    );
    assert_mentions(&client.finish(), &["a link that the plugin can change"]);
}

#[test]
fn grants_follow_the_config_and_the_disk_but_are_not_lifted_by_accident() {
    require_the_sandbox!();
    let home = Home::with_faulty_as("needy");
    let mut client = home.write("zmcp.toml", "").serve();
    assert!(may(&mut client, "shell", "true"));
    assert_eq!(
        access(&mut client, &home.user.join("readable")),
        (true, false)
    );

    home.replace(
        home.path("zmcp.toml"),
        "[plugins.needy]\nprograms = false\n[limits]\ntypo = 1",
    );
    crate::support::eventually("the grant is revoked", || {
        !may(&mut client, "shell", "true")
    });
    fs::remove_file(home.path("zmcp.toml")).unwrap();
    client.wait_for_log("it is gone");
    assert!(!may(&mut client, "shell", "true"));
}

#[test]
fn settings_are_resolved_and_their_paths_granted() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let (resources, written, first, second) = (
        home.path("resources"),
        home.path("written"),
        home.user.join("x"),
        home.user.join("y z"),
    );
    [&written, &first, &second]
        .into_iter()
        .for_each(|folder| fs::create_dir(folder).unwrap());
    let mut client = home.serve();
    assert_eq!(
        client.status()["settings"],
        json!({ "roots": [resources], "store": home.data("faulty") })
    );
    assert_eq!(access(&mut client, &resources), (true, false));

    let mut client = home
        .write(
            "zmcp.toml",
            "[plugins.faulty.settings]\nroots = ['written']\nstore = '~/new/store'\ndepth = 1",
        )
        .serve();
    assert_eq!(
        client.status()["settings"],
        json!({ "roots": [written], "store": home.user.join("new/store"), "depth": 1 })
    );
    assert_eq!(
        [&written, &resources].map(|folder| access(&mut client, folder)),
        [(true, false), (false, false)]
    );
    assert_eq!(
        access(&mut client, &home.user.join("new/store")),
        (true, true)
    );

    let mut client = Client::start(
        home.command()
            .envs([("ROOTS", "~/x; ~/y z;"), ("DEPTH", "2")]),
        LATEST,
    );
    let settings = client.status()["settings"].take();
    assert_eq!(
        (&settings["roots"], &settings["depth"]),
        (&json!([first, second]), &json!(2))
    );
    assert_eq!(
        [&second, &written].map(|folder| access(&mut client, folder)),
        [(true, false), (false, false)]
    );
}

#[test]
fn settings_that_break_the_schema_keep_the_plugin_from_being_served() {
    let home = Home::with(&["faulty"]);
    for (setting, reason) in [
        ("depth = 300", "255"),
        ("depht = 1", "`depht` is not in the schema"),
    ] {
        let mut client = home
            .write("zmcp.toml", format!("plugins.faulty.settings.{setting}"))
            .serve();
        assert!(names(&client.list("tools")).is_empty());
        assert_mentions(&client.finish(), &["[plugins.faulty.settings]", reason]);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_kernel_without_landlock_is_named_once_and_the_rest_still_holds() {
    let home = Home::with(&["faulty", "hello"]);
    let mut command = crate::support::without_landlock(&home);
    let mut client = Client::start(&mut command, LATEST);
    let host = client.child.id();
    assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
    assert!(!may(&mut client, "signal", host) && !may(&mut client, "shell", "true"));
    assert_eq!(
        client
            .finish()
            .matches("this system cannot keep plugins to their paths")
            .count(),
        1
    );
}

#[test]
fn a_missing_file_to_write_is_not_created_as_a_folder_and_check_says_what_to_grant() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let files = [
        "db/a.db-wal",
        "db/history-journal",
        "notes.TXT",
        "../.netrc",
        ".bash_profile",
        ".ssh/config",
        "app.log.1",
    ];
    let folders = ["cache", ".myapp", "conf.d", "v1.2", "~/home/my.store/"];
    home.write("db/a.db", "");
    let grants = json!([&files[..], &folders].concat());
    let mut client = home
        .configure(&[&format!("plugins.faulty.write = {grants}")])
        .serve();
    client.status();
    assert_eq!(files.map(|name| home.path(name).exists()), [false; 7]);
    assert_eq!(
        folders.map(|name| home.path(name.trim_start_matches("~/home/")).is_dir()),
        [true; 5]
    );
    let advice = format!("grant its folder, {:?}", home.path("db"));
    assert_mentions(
        &home.run(&["check"]).stdout,
        &["a.db-wal", &advice, "7 problems"],
    );
    assert!(may(
        &mut client,
        "write",
        home.write("notes.TXT", "").path("notes.TXT").display()
    ));
}
