//! A denial explains itself, and the line that it gives can be pasted into the config.

use super::{web::Server, *};
use crate::support::{LATEST, assert_hides, assert_mentions};

fn debug(home: &Home) -> Client {
    Client::start(home.command().env("ZMCP_LOG", "debug"), LATEST)
}

/// Returns the config line that the log gives for a refusal.
#[track_caller]
fn line_for(client: &Client, refusal: &str) -> String {
    let log = client.wait_for_log(refusal);
    let entry = log.lines().find(|line| line.contains(refusal)).unwrap();
    entry
        .split_once(" in zmcp.toml: ")
        .expect(entry)
        .1
        .to_owned()
}

#[test]
fn a_swallowed_denial_is_logged_with_a_line_that_keeps_the_other_paths() {
    require_the_sandbox!();
    let home = Home::with_faulty_as("needy");
    let odd = "../it's a \"${FOLDER}\"/é.txt";
    home.write(odd, "")
        .write("../readable/b", "")
        .write("../out/old", "");
    let (file, out) = (
        zmcp_common::os::real_path(&home.path(odd)),
        home.user.join("out"),
    );
    let read = format!("cat '{}'", file.to_str().unwrap().replace('\'', "'\\''"));
    let write = format!("cd {out:?}; mkdir new; mv old new; chmod 600 new/old; echo a >a; rm a");
    let mut client = debug(&home);
    shell(
        &mut client,
        &format!("set +e; ({read}; {write}) 2>/dev/null; true"),
    )
    .unwrap();
    let lines = [
        line_for(&client, &format!("may not read {}", file.display())),
        line_for(&client, &format!("may not change {}/new", out.display())),
    ];
    for name in ["old", "a"] {
        assert_eq!(
            line_for(
                &client,
                &format!("may not change {}/{name}.", out.display())
            ),
            lines[1]
        );
    }

    let mut client = home
        .configure(&["[plugins.needy]", &lines.join("\n")])
        .serve();
    assert_eq!(
        shell(&mut client, &format!("{read}; {write}")),
        Ok(String::new())
    );
    for (folder, expected) in [
        ("readable", false),
        ("home/resources", false),
        ("writable", true),
    ] {
        assert_eq!(
            access(&mut client, &home.user.join(folder)),
            (true, expected)
        );
    }
    assert_mentions(&home.run(&["check"]).output(), &["No problems"]);
}

#[test]
fn a_plugin_without_programs_or_a_network_gets_each_denial_in_its_error() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    home.configure(&[""]).store_secret("KEY", "a stored value");
    let note = home.write("../note", "").user.join("note");
    let mut client = debug(&home);
    assert_eq!(access(&mut client, &home.data("faulty")), (true, true));
    // Only the plugin's constructor has been refused anything so far.
    let log = client.wait_for_log("may not read /etc/passwd");
    assert_eq!(log.matches("may not").count(), 1, "{log}");
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let resources = format!("read = [{:?}, {note:?}]", home.path("resources"));
    for (action, target, expected) in [
        ("read", note.to_str().unwrap(), &*resources),
        ("chmod", note.to_str().unwrap(), "write = ["),
        ("shell", "true", "programs = true"),
        (
            "udp",
            &udp.local_addr().unwrap().to_string(),
            "network = true",
        ),
        (
            "read",
            home.path("zmcp.toml").to_str().unwrap(),
            "which reaches zmcp's config",
        ),
        (
            "read",
            home.secret_store().to_str().unwrap(),
            "holds the stored secrets",
        ),
    ] {
        let error = client.error("attempt", json!({ "action": action, "target": target }));
        assert_mentions(&error, &["the plugin `faulty` may not", expected]);
    }
    assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
}

#[test]
fn a_swallowed_request_names_its_host_even_for_a_plugin_with_no_network() {
    require_the_sandbox!();
    let (home, server) = (Home::with(&["fetcher"]), Server::plain());
    let arguments = json!({ "url": format!("http://localhost:{}/", server.port) });
    let mut client = debug(home.configure(&["plugins.fetcher.network = false"]));
    assert_eq!(client.text("quietly", arguments.clone()), "false");
    let line = line_for(&client, &format!("may not reach localhost:{}", server.port));
    assert_eq!(server.requests(), [""; 0]);
    let mut client = home.configure(&["[plugins.fetcher]", &line]).serve();
    assert_eq!(client.text("quietly", arguments), "true");
}

#[test]
fn a_file_that_is_missing_only_from_the_private_home_is_explained() {
    require_the_sandbox!();
    if !machine_runs("git --version") {
        return;
    }
    let [_, home] = both_kinds_of_plugin("");
    let mut client = debug(home.write("../.gitconfig", "[user]\nname = Me"));
    let error = shell(&mut client, "git config user.name").unwrap_err();
    assert_mentions(
        &error,
        &["/.gitconfig, because its HOME is a private folder"],
    );
    assert_hides(&error, &[".config/git", "/dev/tty"]);
    let table = [
        "[plugins.faulty]\nprograms = true",
        &line_for(&client, "/.gitconfig"),
    ]
    .join("\n");
    let mut client = debug(home.configure(&[&table]));
    assert!(shell(&mut client, "git config user.name").is_err());
    let mut client = home
        .configure(&[&table, &line_for(&client, "/.gitconfig")])
        .serve();
    assert_eq!(
        shell(&mut client, "git config user.name").as_deref(),
        Ok("Me\n")
    );
}

#[test]
fn outside_debug_mode_an_error_gives_the_whole_of_each_grant() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    let expected = [
        &format!("read = [{:?}]", home.path("resources")),
        r#"network = false, env = ["DEPTH", "ROOTS"]"#,
        "[plugins.faulty] in zmcp.toml replaces",
        "ZMCP_LOG=debug",
    ];
    assert_mentions(
        &client.error("attempt", json!({ "action": "list", "target": home.user })),
        &expected,
    );
    assert_mentions(&client.finish(), &expected);
}

#[test]
fn a_denial_is_not_shown_to_a_call_that_may_not_have_caused_it() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = debug(&home);
    home.hold(&mut client, "other");
    let note = home.write("../note", "").user.join("note");
    let error = client.error("attempt", json!({ "action": "read", "target": note }));
    assert_hides(&error, &["may not read"]);
    client.wait_for_log(&format!("may not read {}", note.display()));
    home.release("other");
}
