//! `zmcp secret`, and how stored values reach plugins, upstreams and virtual tools.

use std::{fs, thread};

use serde_json::json;

use crate::support::{
    Client, Home, LATEST, Ran, as_people_save, assert_hides, assert_mentions, eventually, names,
};

/// Stored under names that do not suggest a secret, and not random enough to look like keys.
const FIRST: &str = "first of my values";
const SECOND: &str = "second of my values";

/// What the plugin `needy` has in the variable `WANTED`. It goes through a file, because a result
/// would hide it.
fn wanted(client: &mut Client, home: &Home) -> String {
    let file = home.user.join("writable/wanted");
    client.text(
        "attempt",
        json!({ "action": "save_variable", "target": file }),
    );
    fs::read_to_string(file).unwrap()
}

#[test]
fn set_list_and_remove_keep_a_private_file_in_format_1_and_never_print_a_value() {
    let home = Home::new();
    assert_eq!(home.run(&["secret", "list"]).output(), "");
    let printed = [
        home.store_secret("B", "replaced at once"),
        home.store_secret("B", "line one\r\nline \"two\"\r\n"),
        home.store_secret("A", " café \n"),
        home.store_secret("C", FIRST),
        home.run(&["secret", "remove", "C"]).output(),
        home.run(&["check"]).output(),
    ];
    assert_hides(&printed.concat(), &["at once", "line one", "café", FIRST]);
    assert_eq!(home.run(&["secret", "list"]).output(), "A\nB\n");

    let file = home.secret_store();
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        "{\n  \"version\": 1,\n  \"secrets\": {\n    \"A\": \"café\",\n    \"B\": \"line one\\nline \\\"two\\\"\"\n  }\n}\n"
    );
    let folder = file.parent().unwrap();
    let mut entries: Vec<_> = fs::read_dir(folder)
        .unwrap()
        .flatten()
        .map(|entry| entry.file_name())
        .collect();
    entries.sort();
    assert_eq!(entries, [".lock", "secrets.json"]);
}

#[test]
#[cfg(unix)]
fn the_store_is_private_and_check_says_if_it_is_not() {
    use std::os::unix::fs::PermissionsExt;

    let home = Home::new();
    home.store_secret("A", "x");
    let file = home.secret_store();
    for (path, mode) in [(&*file, 0o600), (file.parent().unwrap(), 0o700)] {
        assert_eq!(crate::support::mode(path), mode);
        fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
    }
    assert_mentions(&home.run(&["check"]).stdout, &["chmod 600", "1 problem"]);
}

#[test]
fn a_store_in_format_1_opens_however_it_was_saved() {
    let home = Home::new();
    for bytes in as_people_save(r#"{"version": 1, "secrets": {"A": "é", "B": ""}}"#) {
        home.write(home.secret_store().to_str().unwrap(), bytes);
        assert_eq!(home.run(&["secret", "list"]).output(), "A\nB\n");
    }
}

#[test]
fn a_mistake_is_refused_with_its_cause_and_loses_nothing() {
    let home = Home::new();
    let set = |arguments: &[&str], input: &str| {
        Ran::of(
            home.command().args(["secret", "set"]).args(arguments),
            input,
        )
        .error()
    };
    for (arguments, input, cause) in [
        (&["A", "hunter22"][..], "", "pipe in the value"),
        (&["A=hunter22"], "", "pipe in the value"),
        (&["sk-hunter22"], "x", "named like an environment variable"),
        (&["A"], "\n", "empty"),
        (&["A"], "hunter22\0", "not UTF-8"),
        (&["A"], &"hunter22".repeat(10_000), "64 KiB"),
    ] {
        let error = set(arguments, input);
        assert_mentions(&error, &[cause]);
        assert_hides(&error, &["hunter22"]);
    }
    assert_mentions(&home.refusal(&["secret", "remove", "A"]), &["no stored"]);
    assert!(!home.secret_store().exists());

    for (contents, cause) in [
        (r#"{"version": 2, "vault": "hunter22"}"#, "upgrade zmcp"),
        (r#"{"version": 1, "secrets": "hunter22"}"#, "damaged"),
    ] {
        home.write(home.secret_store().to_str().unwrap(), contents);
        for message in [set(&["A"], FIRST), home.run(&["check"]).stdout] {
            assert_mentions(&message, &["secrets.json", cause]);
            assert_hides(&message, &["hunter22"]);
        }
        assert_eq!(fs::read_to_string(home.secret_store()).unwrap(), contents);
    }
}

#[test]
fn secrets_that_are_set_at_the_same_time_are_all_kept() {
    let home = &Home::new();
    thread::scope(|scope| {
        for number in 0..12 {
            scope.spawn(move || home.store_secret(&format!("KEY_{number}"), FIRST));
        }
    });
    assert_eq!(home.run(&["secret", "list"]).output().lines().count(), 12);
}

#[test]
fn a_plugin_gets_the_environment_first_and_the_stored_secret_second() {
    let home = Home::with_faulty_as("needy");
    home.store_secret("WANTED", FIRST);
    home.store_secret("UNDECLARED", SECOND);
    for (in_environment, expected) in [("own", "own"), ("", FIRST)] {
        let mut client = Client::start(home.command().env("WANTED", in_environment), LATEST);
        assert_eq!(wanted(&mut client, &home), expected);
    }
    let mut client = home.serve();
    let environment = client.status()["environment"].take();
    assert_eq!(
        json!([environment["WANTED"], environment["UNDECLARED"]]),
        json!(["[hidden]", null])
    );
    assert_hides(&client.finish(), &[FIRST, SECOND]);
}

#[test]
fn a_change_applies_live_whatever_state_the_config_file_is_in() {
    for config in [None, Some(""), Some("not TOML")] {
        let home = Home::with_faulty_as("needy");
        if config.is_some() {
            home.configure(&[""]);
        }
        let mut client = home.serve();
        assert_eq!(wanted(&mut client, &home), "");
        config.inspect(|text| _ = home.configure(&[text]));
        for value in [FIRST, SECOND] {
            home.store_secret("WANTED", value);
            eventually("the plugin has it", || wanted(&mut client, &home) == value);
        }
        home.run(&["secret", "remove", "WANTED"]).output();
        eventually("it is gone", || wanted(&mut client, &home).is_empty());
    }
}

#[test]
fn the_config_and_virtual_tools_read_stored_secrets_and_results_hide_them() {
    let home = Home::new();
    let tables = r#"
        env.REGION = "${REGION}"
        [tools.orders]
        from = "orders.getOrdersByUserId"
        inject.userId = "env.CUSTOMER"
    "#;
    let mut client = home
        .configure(&[&home.stdio_upstream("orders", "new"), tables])
        .serve();
    client.wait_for_log("`zmcp secret set REGION`");
    home.store_secret("CUSTOMER", "plainword");
    home.store_secret("REGION", FIRST);
    client.wait_for_tools(&["orders"]);
    let echo = client.call("orders", json!({ "orderStatus": "echo" }));
    assert_mentions(&echo.to_string(), &["REGION", "[hidden]"]);
    assert_hides(&echo.to_string(), &[FIRST, "plainword"]);
    assert_mentions(&json!(home.recorded("orders")).to_string(), &["plainword"]);
}

#[test]
fn the_store_is_never_served() {
    let home = Home::new();
    home.store_secret("A", "x");
    let store = home.secret_store();
    #[cfg(unix)]
    for link in ["prompts/keys.md", "resources/keys.json"] {
        crate::support::symlink(&store, home.path(link)).unwrap();
    }
    let mut command = home.command();
    for folder in [store.parent().unwrap(), &home.path("resources")] {
        command.arg("--resources").arg(folder);
    }
    let mut client = Client::start(&mut command, LATEST);
    for kind in ["prompts", "resources"] {
        assert_eq!(names(&client.list(kind)), [""; 0]);
    }
    assert!(
        client
            .read(url::Url::from_file_path(store).unwrap().as_str())
            .is_err()
    );
}

#[test]
#[cfg(unix)]
fn the_prompt_shows_nothing_and_refuses_a_paste_of_several_lines() {
    use std::{
        io::{Read, Write},
        os::unix::process::CommandExt,
        process::Stdio,
    };

    use rustix::{
        process, stdio,
        termios::{LocalModes, tcgetattr},
    };

    use crate::support::Terminal;

    let home = Home::new();
    for (keys, is_accepted) in [
        ("typed value\r", true),
        ("first line\rsecond line\r", false),
    ] {
        let (terminal, mut command) = (Terminal::new(), home.command());
        command.args(["secret", "set", "A"]).stdin(terminal.open());
        // SAFETY: these are two system calls.
        unsafe {
            command.pre_exec(|| {
                Ok(process::setsid().and_then(|_| process::ioctl_tiocsctty(stdio::stdin()))?)
            })
        };
        let mut child = command
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        drop(command);
        eventually("echo is off", || {
            !tcgetattr(terminal.user())
                .unwrap()
                .local_modes
                .contains(LocalModes::ECHO)
        });
        terminal.user().write_all(keys.as_bytes()).unwrap();
        let mut shown = Vec::new();
        // The read ends with an error once the program has closed the terminal.
        let _ = terminal.user().read_to_end(&mut shown);
        assert_eq!(
            String::from_utf8(shown).unwrap().trim(),
            "The value of A (hidden):"
        );
        assert_eq!(child.wait().unwrap().success(), is_accepted);
        assert_mentions(
            &fs::read_to_string(home.secret_store()).unwrap(),
            &["\"typed value\""],
        );
    }
}

#[test]
fn a_value_in_the_wrong_key_of_a_plugins_table_is_never_shown() {
    let home = Home::with(&["faulty"]);
    home.store_secret("KEY", "ghp_myvalue");
    for (key, expected) in [
        ("env = ['${KEY}']", "list only the names"),
        ("env = ['KEY=ghp_myvalue']", "list only the names"),
        ("read = ['${KEY}']", "[hidden]"),
        (
            "env = ['KYE']",
            "KYE is not set in the environment or with `zmcp secret set KYE`",
        ),
    ] {
        home.configure(&["[plugins.faulty]", key]);
        let served = Ran::of(
            home.command()
                .env("ZMCP_LOG", "info")
                .args(["call", "status"]),
            "",
        );
        for shown in [home.run(&["check"]).stdout, served.stderr] {
            assert_mentions(&shown, &[expected]);
            assert_hides(&shown, &["ghp_myvalue"]);
        }
    }
}
