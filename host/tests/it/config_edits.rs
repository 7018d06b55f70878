//! No edit of the config, however wrong or unfinished, allows more than the operator wrote.

use std::fs;

use serde_json::json;

use crate::support::{
    CALLERS, Client, Home, HttpServer, LATEST, assert_mentions, eventually, is_running, names,
};

const DISABLED: &str = "[plugins.faulty]\nenabled = false";
const GREET_ME: &str = "[tools.greet_me]\nfrom = 'hello.say_hello'\nfixed.name = 'me'";
const WITH_GREET_ME: [&str; 4] = ["add", "echo", "get_server_time", "greet_me"];
const WITHOUT_GREETING: [&str; 3] = ["add", "echo", "get_server_time"];

fn status(server: &HttpServer, token: &str) -> u16 {
    let client = server.with_token(token);
    client.stateless("tools/list", json!({})).send().status
}

fn token(name: &str) -> String {
    format!("[[auth.tokens]]\ntoken = 'token-of-{name}'\nid = '{name}'")
}

#[test]
fn an_empty_missing_or_unparsable_file_keeps_the_last_good_config() {
    let home = Home::with(&["hello", "faulty"]);
    for (contents, reason) in [
        (Some(""), "it is empty"),
        (Some("\u{feff} \r\n"), "it is empty"),
        (Some("[plugins"), "zmcp.toml:1:"),
        (None, "it is gone"),
    ] {
        let mut client = home.configure(&[DISABLED, GREET_ME]).serve();
        assert_eq!(client.tools(), WITH_GREET_ME);
        match contents {
            Some(contents) => fs::write(home.path("zmcp.toml"), contents).unwrap(),
            None => fs::remove_file(home.path("zmcp.toml")).unwrap(),
        }
        assert_mentions(
            &client.wait_for_log("the last good config stays"),
            &[reason],
        );
        assert_eq!(client.tools(), WITH_GREET_ME);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_still_being_written_is_not_applied() {
    use std::io::Write;

    let home = Home::with(&["hello", "faulty"]);
    let mut client = home.configure(&[DISABLED, GREET_ME]).serve();
    assert_eq!(client.tools(), WITH_GREET_ME);
    let mut file = fs::File::create(home.path("zmcp.toml")).unwrap();
    writeln!(file, "[server]\nname = 'generated'").unwrap();
    // Each later change that the server has taken in gives it time to misread this one.
    for number in 1..=3 {
        home.write(&format!("prompts/{number}.md"), "text");
        eventually("the prompt is served", || {
            names(&client.list("prompts")).len() == number
        });
        assert_eq!(client.tools(), WITH_GREET_ME);
    }
    writeln!(file, "{DISABLED}").unwrap();
    drop(file);
    client.wait_for_tools(&["add", "echo", "get_server_time", "say_hello"]);
}

#[test]
fn a_file_of_comments_revokes_what_it_granted_and_lifts_no_restriction() {
    let home = Home::with(&["hello", "faulty"]);
    let upstream = home.stdio_upstream("orders", "new") + "expose = ['exit']";
    let mut client = home.configure(&[DISABLED, GREET_ME, &upstream]).serve();
    assert!(client.tools().contains(&"exit".to_owned()));
    home.edit(&client, &["# Generated; do not edit."]);
    assert_eq!(client.tools(), WITHOUT_GREETING);
    home.edit(&client, &["[server]"]);
    eventually("the defaults apply", || {
        client.tools().contains(&"status".to_owned())
    });
}

#[test]
#[cfg(unix)]
fn a_config_that_is_a_broken_link_does_not_mean_the_defaults() {
    let home = Home::new();
    crate::support::symlink("moved.toml", home.path("zmcp.toml")).unwrap();
    assert_mentions(&home.refusal(&[]), &["cannot read the config file"]);
}

#[test]
fn what_an_edit_takes_away_is_taken_away_whatever_else_is_wrong_in_it() {
    let home = Home::with(&["hello", "faulty"]);
    let (a, b) = (token("a"), token("b"));
    for mistake in [
        "[limits]\ncall_timout = '1s'",
        "[server]\ninstructions = '${NOT_SET}'",
        "[folders]\nprompts = ['away']",
        "[plugins.other]\nenabeld = false",
        "[upstreams.other]\nurl = 7",
        "[tools.other]\nform = 'a.b'",
        "[[auth.tokens]]\ntoken = '${NOT_SET}'\nid = 'c'",
        "[auth.jwt]\nissuer = 'only'",
        "[sever]",
    ] {
        let server = home.configure(&[&a, &b]).serve_http();
        assert_eq!(status(&server, "token-of-b"), 200);
        home.edit(&server.process, &[&a, DISABLED, mistake]);
        assert_eq!(
            ["token-of-a", "token-of-b", "NOT_SET"].map(|token| status(&server, token)),
            [200, 401, 401],
            "{mistake}"
        );
        let listed = server
            .with_token("token-of-a")
            .stateless("tools/list", json!({}));
        assert_eq!(
            names(&listed.send().json(200)["result"]["tools"]),
            ["add", "echo", "get_server_time", "say_hello"],
            "{mistake}"
        );
    }
}

#[test]
fn a_token_with_a_mistake_is_off_and_the_first_one_still_closes_the_port() {
    let home = Home::new();
    let server = home.serve_http();
    assert_eq!(status(&server, "any"), 200);
    home.edit(&server.process, &[&token("a"), "scope = ['typo']"]);
    assert_eq!(
        [status(&server, "any"), status(&server, "token-of-a")],
        [401; 2]
    );
    let shared = "[[auth.tokens]]\ntoken = 'token-of-a'\nid = 'another'";
    home.edit(&server.process, &[&token("a"), &token("b"), shared]);
    assert_eq!(
        [status(&server, "token-of-a"), status(&server, "token-of-b")],
        [401, 200]
    );
}

#[test]
fn an_entry_with_a_mistake_is_off_and_its_raw_tool_stays_hidden() {
    let home = Home::with(&["hello", "faulty"]);
    let mut client = home.configure(&[DISABLED, GREET_ME]).serve();
    for broken in [
        "[tools.greet_me]\nfrom = 'hello.say_hello'\nfixd.name = 'me'",
        "[tools.greet_me]\nfrom = 'hello.say_hello'\nfixed.name = '${NOT_SET}'",
        "[tools.greet_me]\nform = 'hello.say_hello'",
        "[tools.renamed]\nfrom = 'say_hello'",
        "[tool.greet_me]\nfrom = 'hello.say_hello'",
    ] {
        home.edit(&client, &[DISABLED, broken]);
        assert_eq!(client.tools(), WITHOUT_GREETING, "{broken}");
    }
    for broken in [
        "[plugins.faulty]\nenabeld = false",
        "[plugins.faulty]\nenabled = 'no'",
        "[plugin.faulty]\nenabled = false",
    ] {
        home.edit(&client, &[broken, GREET_ME]);
        // A plugin that was wrongly let in would have to load first, as this one does.
        fs::copy(crate::support::library("raw"), home.plugin("raw")).unwrap();
        client.wait_for_tools(&[&WITH_GREET_ME[..], &["reply_with"]].concat());
        fs::remove_file(home.plugin("raw")).unwrap();
        client.wait_for_tools(&WITH_GREET_ME);
    }
    client.wait_for_log("until that is corrected, the plugin `faulty` is off");
    home.edit(&client, &["[plugins.faulty]", GREET_ME]);
    eventually("it is back", || {
        client.tools().contains(&"status".to_owned())
    });
}

#[test]
fn an_edit_that_exposes_a_wrapped_tool_serves_neither() {
    let home = Home::new();
    let upstream = home.stdio_upstream("orders", "new");
    let wrapper = "[tools.products]\nfrom = 'orders.listProducts'";
    let mut client = home.configure(&[&upstream, wrapper]).serve();
    assert_eq!(client.tools(), ["products"]);
    home.edit(
        &client,
        &[&upstream, "expose = ['listProducts', 'exit']", wrapper],
    );
    client.wait_for_tools(&["exit"]);
}

#[test]
fn removing_a_virtual_tool_and_disabling_its_plugin_never_shows_the_raw_tool() {
    let home = Home::with(&["hello"]);
    let mut client = home.configure(&[GREET_ME]).serve();
    assert_eq!(client.tools(), WITH_GREET_ME);
    home.configure(&["plugins.hello.enabled = false"]);
    eventually("the plugin is off", || {
        let tools = client.tools();
        assert!(tools.is_empty() || tools == WITH_GREET_ME, "{tools:?}");
        tools.is_empty()
    });
}

#[test]
fn a_folder_that_is_away_is_served_once_it_is_back_and_the_homes_never_stands_in() {
    let home = Home::new();
    home.write("resources/of-the-home", "").write("first/a", "");
    let mut client = home.configure(&["folders.resources = ['first']"]).serve();
    assert_eq!(names(&client.list("resources")), ["a"]);
    home.edit(&client, &["folders.resource = ['first']"]);
    eventually("nothing is served", || {
        client.list("resources") == json!([])
    });
    home.edit(&client, &["folders.resources = ['away/second']"]);
    client.wait_for_log("does not exist");
    home.write("away/second/b", "");
    eventually("it is served", || names(&client.list("resources")) == ["b"]);
}

#[test]
fn a_mistake_raises_no_limit_and_ends_no_audit() {
    let home = Home::with(&["hello"]);
    home.write("resources/large", "12345");
    let mut client = home
        .configure(&["limits.resource_size = 2\naudit.file = 'audit.jsonl'"])
        .serve();
    client.tools();
    home.edit(
        &client,
        &["limits.resource_sise = 2\naudit.fiel = 'audit.jsonl'"],
    );
    assert!(client.read(&home.uri("resources/large")).is_err());
    client.text("echo", json!({ "message": "a" }));
    assert_eq!(home.recorded("audit.jsonl").pop().unwrap()["tool"], "echo");
}

#[test]
fn taking_away_a_required_setting_ends_the_worker_that_has_it() {
    let home = Home::with_faulty_as("keyed");
    let mut command = home.configure(&["plugins.keyed.network = true"]).command();
    let mut client = Client::start(command.env("SERVICE_KEY", "k"), LATEST);
    let worker = client.worker();
    home.edit(&client, &["[plugins.keyed]\nenv = []\nnetwork = false"]);
    client.wait_for_tools(&[]);
    eventually("the worker is gone", || !is_running(worker));
    client.wait_for_log("`key` is required");
}

#[test]
fn an_origin_that_is_removed_is_refused_at_once() {
    let home = Home::new();
    let allow = |origin: &str| format!("server.allowed_origins = ['https://{origin}']");
    let server = home
        .configure(&[&allow("old.example.test"), CALLERS])
        .serve_http();
    home.edit(&server.process, &[&allow("new.example.test"), CALLERS]);
    let from = |origin| {
        let draft = server
            .with_token("token-of-a")
            .stateless("tools/list", json!({}));
        draft.header("origin", origin).send()
    };
    assert_eq!(from("https://old.example.test").status, 403);
    assert_eq!(
        from("https://new.example.test").header("access-control-allow-origin"),
        "https://new.example.test"
    );
}

#[test]
fn a_table_that_loses_its_header_or_its_place_lifts_no_restriction() {
    let home = Home::with(&["hello", "faulty"]);
    let scoped = "[plugins.hello]\nscopes = ['admin']";
    let wrapper =
        |header, from| format!("[{header}.greet]\n{from} = 'hello.say_hello'\nscopes = ['admin']");
    for (before, after, forbidden) in [
        (DISABLED, "[server]\nenabled = false", "status"),
        (
            "[server]",
            "[limits]\nplugins.faulty.enabled = false",
            "status",
        ),
        (
            GREET_ME,
            "[plugins.faulty]\nfrom = 'hello.say_hello'\nfixed.name = 'me'",
            "say_hello",
        ),
        (scoped, &wrapper("tools", "form"), "say_hello"),
        (scoped, &wrapper("tool", "from"), "say_hello"),
        (scoped, "[tools.greet]\nfrom = 'say_hello'", "say_hello"),
    ] {
        let mut client = home.configure(&[before]).serve();
        home.edit(&client, &[after]);
        assert!(!client.tools().contains(&forbidden.to_owned()), "{after}");
    }
}

#[test]
fn a_mistake_in_the_local_caller_does_not_make_them_anonymous() {
    let home = Home::with(&["filestore"]);
    let local = "[auth.local]\nid = 'me'";
    let mut client = home.configure(&[local]).serve();
    client.text("file_write", json!({ "path": "mine", "content": "a" }));
    for broken in [
        "[auth.local]\nid = 'me'\ntennant = 'x'",
        "[auht.local]\nid = 'me'",
    ] {
        home.edit(&client, &[broken]);
        let refusal = client.request("tools/call", json!({ "name": "file_list" }));
        assert_mentions(&refusal.unwrap_err().message, &["[auth.local]"]);
        home.edit(&client, &[local]);
        assert_eq!(client.text("file_list", json!({})), "mine (1 bytes)\n");
    }
}

#[test]
fn an_empty_variable_does_not_stand_for_the_configs_own_folder() {
    for key in [
        "folders.resources",
        "plugins.exec.read",
        "plugins.exec.write",
    ] {
        let home = Home::new();
        home.configure(&[&format!("{key} = ['${{NOT_SET:-}}']")]);
        assert_mentions(&home.refusal(&[]), &[key, "a path is empty"]);
    }
}

#[test]
fn check_runs_no_plugin_that_a_mistake_leaves_in_doubt() {
    let home = Home::with(&["faulty"]);
    for config in [
        "```toml\n[plugins.faulty]\nenabled = false\n```",
        "[plugins.faulty]\nenabled = 'no'",
        "[plugins.faulty]\nenabeld = false",
        "[plugin.faulty]\nenabled = false",
    ] {
        let report = home.configure(&[config]).run(&["check"]).stdout;
        assert_mentions(&report, &["zmcp.toml:", "does not start"]);
        assert!(!report.contains("`faulty` may use"), "{config}: {report}");
    }
    let report = home.configure(&["[plugins.faulty]"]).run(&["check"]).stdout;
    assert_mentions(&report, &["`faulty` may use"]);
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_whose_writer_stalls_revokes_but_allows_nothing_new_until_it_is_closed() {
    use std::io::Write;

    let home = Home::with(&["hello", "faulty"]);
    let (a, b, c) = (token("a"), token("b"), token("c"));
    let server = home.configure(&[&a, &b, DISABLED, GREET_ME]).serve_http();
    let statuses = || ["token-of-a", "token-of-b", "token-of-c"].map(|each| status(&server, each));
    let tools = || {
        let listed = (server.with_token("token-of-a")).stateless("tools/list", json!({}));
        names(&listed.send().json(200)["result"]["tools"]).join(" ")
    };
    let mut file = fs::File::create(home.path("zmcp.toml")).unwrap();
    // The last table is cut off before its `enabled = false`.
    writeln!(file, "{a}\n{c}\n[plugins.faulty]").unwrap();
    server.process.wait_for_log("the config is reloaded");
    // Past the next reading of the file, which must not take the first for the running state.
    for _ in 0..3 {
        assert_eq!(statuses(), [200, 401, 401]);
        assert_eq!(tools(), WITHOUT_GREETING.join(" "));
        std::thread::sleep(std::time::Duration::from_secs(1));
    }
    server.process.wait_for_log("still open for writing");
    drop(file);
    eventually("the whole file applies", || {
        statuses() == [200, 401, 200] && tools().contains("hold") && tools().contains("say_hello")
    });
}
