//! `network` as a list of hosts. Names under `.test` that are not listed are never looked up.

use std::{collections::BTreeSet, env};

use super::{web::Server, *};
use crate::support::{LATEST, assert_hides, assert_mentions};

/// Starts zmcp as an operator whose shell trusts this certificate authority.
fn serve_trusting(home: &Home, authority: &str, more: &[(&str, &str)]) -> Client {
    let file = home
        .write("../authority.pem", authority)
        .user
        .join("authority.pem");
    // Docker's default profile refuses this call.
    #[cfg(target_os = "linux")]
    let mut command = crate::support::faking(home, libc::SYS_pidfd_getfd, libc::EPERM);
    #[cfg(not(target_os = "linux"))]
    let mut command = home.command();
    for name in [
        "SSL_CERT_FILE",
        "CURL_CA_BUNDLE",
        "REQUESTS_CA_BUNDLE",
        "NODE_EXTRA_CA_CERTS",
    ] {
        command.env(name, &file);
    }
    Client::start(command.envs(more.iter().copied()), LATEST)
}

#[test]
#[cfg(target_os = "linux")]
fn reqwest_and_ureq_reach_the_hosts_that_a_plugin_declares_and_no_others() {
    require_the_sandbox!();
    let (plain, (secure, authority)) = (Server::plain(), Server::secure());
    let home = Home::with(&["fetcher"]);
    let declared = r#"network = ["localhost", "127.0.0.1"]"#;
    assert_mentions(&home.run(&["check"]).output(), &[declared]);
    let mut client = serve_trusting(&home, &authority, &[]);
    for tool in ["with_reqwest", "with_ureq"] {
        for url in [
            format!("http://127.0.0.1:{}/", plain.port),
            format!("https://localhost:{}/", secure.port),
        ] {
            assert_eq!(client.text(tool, json!({ "url": url })), "served");
        }
        for url in ["http://other.test/", "https://other.test/"] {
            let line = r#"under [plugins.fetcher] in zmcp.toml: network = ["localhost", "127.0.0.1", "other.test"]"#;
            assert_mentions(
                &client.error(tool, json!({ "url": url })),
                &["may not reach other.test", line],
            );
        }
        // TLS is end to end, so a client that lacks the authority refuses the server.
        let url = format!("https://localhost:{}/", secure.port);
        assert_hides(
            &home.serve().error(tool, json!({ "url": url })),
            &["may not reach"],
        );
    }
    assert_eq!([plain.requests().len(), secure.requests().len()], [2, 2]);
}

#[test]
#[cfg(target_os = "linux")]
fn curl_python_and_node_reach_listed_hosts_and_no_others() {
    require_the_sandbox!();
    let (plain, unlisted, (secure, authority)) =
        (Server::plain(), Server::plain(), Server::secure());
    let python = |module| {
        format!(
            "python3 -c 'import {module}; r = {module}.get(\"URL\"); r.raise_for_status(); print(r.text, end=\"\")'"
        )
    };
    let mut clients = vec![
        ("curl -V".to_owned(), "curl -fsS URL".to_owned()),
        (
            "python3 -c 'import requests'".to_owned(),
            python("requests"),
        ),
        ("python3 -c 'import httpx'".to_owned(), python("httpx")),
    ];
    // Older versions of Node need zmcp's help to use a proxy, so try each one that is installed.
    let nodes: BTreeSet<_> = (env::split_paths(&env::var_os("PATH").unwrap()))
        .flat_map(|folder| zmcp_common::os::canonical(&folder.join("node")))
        .collect();
    clients.extend(nodes.iter().map(|node| {
        let code = r#"fetch("URL").then(async r => r.ok ? process.stdout.write(await r.text()) : process.exit(1))"#;
        (format!("{node:?} -e fetch"), format!("{node:?} -e '{code}'"))
    }));
    let keys = format!(
        "network = ['localhost:{0}', '127.0.0.1:{0}', '127.0.0.1:{1}']\nread = {2}",
        secure.port,
        plain.port,
        json!(Vec::from_iter(
            nodes.iter().map(|node| node.ancestors().nth(2))
        ))
    );
    for home in both_kinds_of_plugin(&keys) {
        let mut client = serve_trusting(&home, &authority, &[]);
        for (_, script) in clients.iter().filter(|(needs, _)| machine_runs(needs)) {
            let mut fetch = |url: String| shell(&mut client, &script.replace("URL", &url));
            for url in [
                format!("http://127.0.0.1:{}/", plain.port),
                format!("https://127.0.0.1:{}/", secure.port),
                format!("https://localhost:{}/", secure.port),
            ] {
                assert_eq!(fetch(url).as_deref(), Ok("served"), "{script}");
            }
            for scheme in ["http", "https"] {
                assert!(
                    fetch(format!("{scheme}://127.0.0.1:{}/", unlisted.port)).is_err(),
                    "{script}"
                );
            }
        }
        client.wait_for_log(&format!("may not reach 127.0.0.1:{}", unlisted.port));
    }
    assert_eq!(unlisted.requests(), [""; 0]);
}

#[test]
#[cfg(target_os = "linux")]
fn nothing_gets_out_except_through_the_proxy() {
    require_the_sandbox!();
    let (home, server) = (Home::with(&["faulty"]), Server::plain());
    let mut client = home
        .configure(&["[plugins.faulty]\nnetwork = ['127.0.0.1']\nprograms = true"])
        .serve();
    assert_eq!(reaches_sockets(&mut client, &home), [false; 4]);
    assert!(!may(&mut client, "listen", "127.0.0.1:0"));
    let address = format!("127.0.0.1:{}", server.port);
    let direct = client.error("attempt", json!({ "action": "tcp", "target": address }));
    assert_mentions(
        &direct,
        &[
            &format!("connect to {address} directly"),
            "is listed",
            "network = true",
        ],
    );
    if machine_runs("python3 -V") {
        for attempt in [
            "socket().listen()",
            "socket().sendto(b'GET / HTTP/1.0\\r\\n\\r\\n', MSG_FASTOPEN, to)",
            "socket(AF_INET, SOCK_STREAM, 262).connect(to)",
            "socket(AF_INET6).connect(('::ffff:127.0.0.1', to[1]))",
        ] {
            let code = format!(
                "from socket import *\nto = ('127.0.0.1', {})\n{attempt}",
                server.port
            );
            assert!(shell(&mut client, &python(&code)).is_err(), "{attempt}");
        }
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn a_listed_name_at_a_private_address_needs_that_address_listed_too() {
    require_the_sandbox!();
    if !machine_runs("curl -V") {
        return;
    }
    let server = Server::plain();
    let fetch = format!("curl -s http://localhost:{}/", server.port);
    let address = format!("127.0.0.1:{}", server.port);
    for hosts in ["['localhost']", "['*']", "['localhost', '127.0.0.1:1']"] {
        let [home, _] = both_kinds_of_plugin(&format!("network = {hosts}"));
        let mut client = home.serve();
        let refusal = shell(&mut client, &fetch).unwrap();
        assert_mentions(&refusal, &["localhost", &address, "`plugins.exec.network`"]);
        client.wait_for_log(&format!(", \"{address}\"]"));
    }
    assert_eq!(server.requests(), [""; 0]);
}

#[test]
fn each_plain_request_on_one_connection_is_checked_and_arrives_whole() {
    require_the_sandbox!();
    if !machine_runs("curl -V") {
        return;
    }
    let (listed, unlisted) = (Server::plain(), Server::plain());
    let [home, _] = both_kinds_of_plugin(&format!("network = ['127.0.0.1:{}']", listed.port));
    let [listed_url, unlisted_url] =
        [listed.port, unlisted.port].map(|port| format!("http://127.0.0.1:{port}/a?b=%20"));
    let script = format!(
        "head -c 5242880 /dev/urandom >sent
         curl -s -H 'Host: other.test' -H 'X-My-Key: 1' -H Expect: --data-binary @sent -w '%{{http_code}} %{{num_connects}},' \
             -o first '{listed_url}' -o /dev/null '{listed_url}' -o refused '{unlisted_url}'
         cmp sent first; cat refused"
    );
    let refusal = format!(
        "zmcp refused 127.0.0.1:{}, which is not in `plugins.exec.network`",
        unlisted.port
    );
    assert_mentions(
        &shell(&mut home.serve(), &script).unwrap(),
        &["200 1,200 0,403 0,", &refusal],
    );
    let head = listed.requests().remove(0);
    assert_mentions(
        &head,
        &[
            "POST /a?b=%20 HTTP/1.1",
            "X-My-Key: 1",
            &format!("Host: 127.0.0.1:{}", listed.port),
        ],
    );
    assert_hides(&head, &["other.test", "proxy-"]);
    assert_eq!(unlisted.requests(), [""; 0]);
}

#[test]
fn the_operators_proxy_is_used_and_its_password_never_reaches_the_plugin() {
    require_the_sandbox!();
    if !machine_runs("curl -V") {
        return;
    }
    let (secure, authority) = Server::secure();
    let (proxy, port) = (Server::proxy_to(secure.port), secure.port);
    let url = format!("http://me:hunter22@127.0.0.1:{}", proxy.port);
    let [home, _] = both_kinds_of_plugin("network = ['localhost', '127.0.0.1', '::1']");
    let variables = [
        ("HTTPS_PROXY", &*url),
        ("http_proxy", &url),
        ("NO_PROXY", "127.0.0.1"),
    ];
    let mut client = serve_trusting(&home, &authority, &variables);
    for url in [
        format!("https://localhost:{port}"),
        format!("http://localhost:{port}/a"),
        format!("https://127.0.0.1:{port}"),
    ] {
        assert_eq!(
            shell(&mut client, &format!("curl -fsS {url}")).as_deref(),
            Ok("served")
        );
    }
    for refused in [
        "https://other.test",
        &format!("-X TRACE http://localhost:{port}"),
    ] {
        assert!(shell(&mut client, &format!("curl -fsS {refused}")).is_err());
    }
    let requests = proxy.requests();
    let starts: Vec<_> = requests
        .iter()
        .flat_map(|head| head.split(" HTTP").next())
        .collect();
    assert_eq!(
        starts,
        [
            format!("CONNECT localhost:{port}"),
            format!("GET http://localhost:{port}/a")
        ]
    );
    requests
        .iter()
        .for_each(|head| assert_mentions(head, &["Basic bWU6aHVudGVyMjI="]));
    assert_hides(
        &shell(&mut client, "env").unwrap(),
        &["hunter22", "[hidden]"],
    );

    // Going around a proxy whose URL is wrong could break the operator's own rules.
    let mut client = serve_trusting(
        &home,
        &authority,
        &[("HTTPS_PROXY", &url.replace("http", "htp"))],
    );
    let refusal = shell(&mut client, &format!("curl -fsS https://localhost:{port}"));
    assert_mentions(&refusal.unwrap_err(), &["502"]);

    let [home, _] = both_kinds_of_plugin("network = true");
    let open = format!("http://127.0.0.1:{}", proxy.port);
    let mut client = serve_trusting(
        &home,
        &authority,
        &[("HTTPS_PROXY", &open), ("HTTP_PROXY", &url)],
    );
    let script = format!("curl -fsS https://localhost:{port}; echo ,$HTTP_PROXY");
    assert_eq!(shell(&mut client, &script).as_deref(), Ok("served,\n"));
    assert_eq!(proxy.requests().len(), 3);
}

#[test]
fn a_mistake_in_the_list_is_named_and_grants_nothing() {
    let home = Home::with(&["fetcher"]);
    for (value, cause) in [
        (
            "['a.test', 'https://me:hunter22@b.test/v1']",
            "no scheme or path",
        ),
        ("['a.test:http']", "a port is a number"),
        ("'a.test'", "a list of hosts such as"),
    ] {
        home.configure(&["[plugins.fetcher]", &format!("network = {value}")]);
        let report = home.run(&["check"]).stdout;
        assert_mentions(&report, &["zmcp.toml:2", "plugins.fetcher.network", cause]);
        assert_hides(&report, &["hunter22", "may use"]);
    }
}
