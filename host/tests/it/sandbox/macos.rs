//! What is particular to Seatbelt.

use super::{web::Server, *};
use crate::support::{LATEST, Ran, assert_mentions, zmcp};

#[test]
fn a_list_of_hosts_is_reached_through_the_proxy_and_nothing_else_is() {
    let (listed, unlisted) = (Server::plain(), Server::plain());
    for home in both_kinds_of_plugin(&format!("network = ['127.0.0.1:{}']", listed.port)) {
        let mut client = home.serve();
        let mut curl = |options: &str, port| {
            shell(
                &mut client,
                &format!("curl -fsS {options} http://127.0.0.1:{port}/"),
            )
        };
        assert_eq!(curl("", listed.port).as_deref(), Ok("served"));
        assert!(curl("", unlisted.port).is_err());
        assert!(curl("--noproxy '*'", listed.port).is_err());
    }
    assert_eq!([listed.requests().len(), unlisted.requests().len()], [2, 0]);
}

#[test]
fn a_granted_folder_cannot_be_swapped_for_a_link() {
    let [_, home] = both_kinds_of_plugin("write = ['work']");
    let (mut client, work) = (home.serve(), home.path("work"));
    shell(
        &mut client,
        &format!("mkdir {work:?}/a && mv {work:?}/a {work:?}/b"),
    )
    .unwrap();
    assert!(shell(&mut client, &format!("mv {work:?} \"$TMPDIR\"")).is_err());
    assert!(shell(&mut client, &format!("rm -r {work:?}")).is_err() && work.is_dir());
}

#[test]
fn where_the_sandbox_cannot_start_the_error_names_the_way_out() {
    let home = Home::with(&["hello"]);
    // A process that is in a sandbox with any restriction cannot enter another.
    let nested = || {
        let mut command = home.desktop_command("/usr/bin/sandbox-exec");
        command.args(["-p", "(version 1)(allow default)(deny network-inbound)"]);
        command.arg(zmcp()).env("ZMCP_HOME", home.path(""));
        command
    };
    assert_mentions(
        &Ran::of(nested().arg("check"), "").stdout,
        &["sandbox cannot start", "sandbox = false"],
    );
    home.configure(&["plugins.hello.sandbox = false"]);
    assert_eq!(
        Client::start(&mut nested(), LATEST).text("echo", json!({ "message": "hi" })),
        "hi"
    );
}
