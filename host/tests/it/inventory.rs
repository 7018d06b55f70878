//! `zmcp plugins`, `enable` and `disable`, and how a plugin's settings are shown.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, assert_mentions, eventually, example, library};

#[test]
fn every_plugin_and_upstream_is_listed_with_its_state() {
    let home = Home::with(&["hello", "bridge", "filestore", "linkinfo", "exec"]);
    fs::copy(library("filestore"), home.plugin("files_copy")).unwrap();
    fs::write(home.plugin("empty"), "").unwrap();
    home.write(
        "plugins/sleeping.py",
        "# /// script\n# tool.zmcp.network = ['a.test']\n# ///\nraise SystemExit",
    );
    let server = format!(
        "command = [{:?}, '--api-key', 'a-very-private-key']\nexpose = ['*']",
        example("plain_server")
    );
    home.configure(&[
        "[plugins.filestore]\nenabled = false\n[plugins.sleeping]\nenabled = false\n[plugins.linkinfo]\nnetwrok = false",
        &format!("[upstreams.plain]\n{server}\n[upstreams.missing]\ncommand = ['no-such-program']"),
        "[upstreams.off]\nenabled = false\ncommand = ['npm:some-server@1.2.3']\nnetwork = ['b.test']",
        "[plugins.exec]\nsettings.key = '${NO_SUCH_VARIABLE}'",
        "[upstreams.unset]\nurl = '${NO_SUCH_VARIABLE}'",
    ]);
    let all = home.inventory();
    let field = |key| {
        Value::from_iter(
            all.as_object()
                .unwrap()
                .iter()
                .map(|(name, item)| (name, item[key].clone())),
        )
    };
    assert_eq!(
        field("state"),
        json!({
            "hello": "ready", "exec": "broken", "bridge": "needs_settings", "filestore": "disabled", "linkinfo": "broken", "files_copy": "skipped", "empty": "broken",
            "sleeping": "disabled", "plain": "ready", "missing": "broken", "off": "disabled", "unset": "broken",
        })
    );
    for (name, key, value) in [
        ("hello", "kind", json!("library")),
        ("hello", "origin", json!("the bundled plugin `hello`")),
        ("bridge", "version", json!("1.2.3")),
        ("bridge", "origin", Value::Null),
        ("sleeping", "kind", json!("script")),
        ("plain", "kind", json!("command")),
        ("off", "kind", json!("package")),
        ("off", "version", json!("1.2.3")),
    ] {
        assert_eq!(all[name][key], value, "{name}");
    }
    assert_eq!(
        [
            &all["sleeping"]["grants"]["network"],
            &all["off"]["grants"]["network"]
        ],
        [&json!(["a.test"]), &json!(["b.test"])]
    );
    assert_eq!(all["hello"]["grants"]["enforced"], cfg!(unix));
    for (name, reason) in [
        ("empty", "it is empty"),
        ("linkinfo", "netwrok"),
        ("missing", "no-such-program"),
        ("unset", "NO_SUCH_VARIABLE"),
    ] {
        assert_mentions(&all[name]["problems"].to_string(), &[reason]);
    }
    let text = home.run(&["plugins"]).output();
    assert_mentions(
        &text,
        &[
            "bridge 1.2.3 (library): needs settings",
            "Tools: file_write",
            "--api-key",
        ],
    );
    assert!(!(text + &all.to_string()).contains("a-very-private-key"));
}

#[test]
fn add_shows_the_tools_and_a_block_of_settings_that_works_once_it_is_filled_in() {
    let home = Home::new();
    let added = home
        .run(&["add", library("bridge").to_str().unwrap()])
        .output();
    assert_mentions(
        &added,
        &[
            "increment()",
            "served once its settings are right",
            "# The folder of tables. (string; required; the plugin may read it; variable or secret: BRIDGE_FOLDER)\n  folder = \"\"",
            "It has a \"second\" line. (string; default: \"${NONE}\")\n  # token = \"$${NONE}\"",
            "(integer; optional)\n  # flush_ms = 0",
        ],
    );
    let block = &added[added.find("[plugins.bridge.settings]").unwrap()..];
    assert_eq!(
        home.write("zmcp.toml", block).inventory()["bridge"]["state"],
        "needs_settings"
    );
    let filled = block
        .replace("folder = \"\"", "folder = \"tables\"")
        .replace("# token", "token")
        .replace("# flush", "flush");
    home.write("tables/orders", "3 orders")
        .write("zmcp.toml", filled);
    assert_eq!(home.run(&["call", "orders"]).output(), "3 orders\n");
    assert_eq!(
        home.inventory()["bridge"]["settings"][0],
        json!({
            "name": "folder", "type": "string", "description": "The folder of tables.", "required": true, "default": null,
            "default_folder": null, "variable": "BRIDGE_FOLDER", "access": "read", "is_set": true,
        })
    );
}

#[test]
fn disable_and_enable_apply_to_a_running_server_and_keep_the_rest_of_the_config() {
    let home = Home::with(&["hello"]);
    let config = format!(
        "# Mine.\n[upstreams.plain]\ncommand = [{:?}] # stays\nexpose = ['status']\n",
        example("plain_server")
    );
    let mut client = home.write("zmcp.toml", &config).serve();
    for (name, tool) in [("hello", "add"), ("plain", "status")] {
        assert_mentions(&home.run(&["enable", name]).output(), &["already enabled"]);
        for (command, is_served) in [("disable", false), ("enable", true)] {
            home.run(&[command, name]).output();
            eventually("the server follows", || {
                client.tools().contains(&tool.into()) == is_served
            });
        }
    }
    assert!(
        fs::read_to_string(home.path("zmcp.toml"))
            .unwrap()
            .starts_with(&config)
    );
    assert_mentions(
        &home.run(&["disable", "helo"]).error(),
        &["no plugin `helo`", "hello", "plain"],
    );

    home.run(&["remove", "hello"]).output();
    home.check_expecting(0);
    home.write("zmcp.toml", format!("{config}[limits]\ntypo = 1"));
    assert_mentions(&home.run(&["disable", "plain"]).output(), &["is disabled"]);
    home.write("zmcp.toml", "[server]\n[server]");
    for arguments in [&["plugins", "--json"][..], &["disable", "plain"]] {
        assert_mentions(&home.refusal(arguments), &["zmcp.toml:2"]);
    }
}
