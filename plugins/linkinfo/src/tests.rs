use std::{
    io::{BufRead, BufReader, Write},
    net::{SocketAddr, TcpListener},
    thread,
    time::Duration,
};

use zmcp_plugin_api::{TestPlugin, Value, json};

use crate::fetch;

/// Starts an HTTP server on loopback. `respond` takes the request's path, and returns the part of
/// the response that follows `HTTP/1.0 `.
fn serve(respond: impl Fn(&str) -> Vec<u8> + Send + 'static) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let request: Vec<String> = BufReader::new(&stream)
                .lines()
                .map_while(Result::ok)
                .take_while(|line| !line.is_empty())
                .collect();
            let path = request[0].split(' ').nth(1).unwrap();
            let _ = stream.write_all(&[b"HTTP/1.0 ", &respond(path)[..]].concat());
            while path == "/endless" && stream.write_all(&b"<div>".repeat(1000)).is_ok() {}
        }
    });
    address
}

fn info(url: String, timeout_seconds: u64) -> Result<Value, String> {
    TestPlugin::load()
        .with_settings(json!({ "allow_private": true, "timeout_seconds": timeout_seconds }))
        .call("link_info", json!({ "url": url }))
}

#[test]
fn loopback_is_refused_however_it_is_written_and_at_a_redirect() {
    let inner = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = inner.local_addr().unwrap().port();
    for host in [
        "127.0.0.1",
        "localhost",
        "2130706433",
        "0x7f.1",
        "[::ffff:127.0.0.1]",
    ] {
        let error = TestPlugin::load()
            .call(
                "link_info",
                json!({ "url": format!("http://{host}:{port}/") }),
            )
            .unwrap_err();
        assert!(error.contains("allow_private"), "{error}");
    }
    let outer =
        serve(move |_| format!("302 Found\r\nlocation: http://127.0.0.1:{port}/\r\n\r\n").into());
    let error = fetch::follow(
        &format!("http://{outer}"),
        Duration::from_secs(60),
        move |address| address == outer,
    )
    .err()
    .unwrap();
    assert!(
        error.to_string().contains(&format!("{port}/ is refused")),
        "{error}"
    );
    inner.set_nonblocking(true).unwrap();
    assert!(inner.accept().is_err());
}

#[test]
fn redirects_are_followed_and_the_page_is_parsed() {
    let server = serve(|path| {
        match path {
        "/a" => b"301 Moved\r\nlocation: b\r\n\r\n".into(),
        _ => b"404 Gone\r\ncontent-type: text/html\r\n\r\n<!--<title>no</title>--><svg><title>no</title></svg>\
            <TITLE> Fish &amp;\n chips </TITLE><meta content='A > B' NAME=Description>".into(),
    }
    });
    let mut found = info(format!("http://{server}/a"), 60).unwrap();
    assert!(
        found
            .as_object_mut()
            .unwrap()
            .remove("time_ms")
            .unwrap()
            .is_u64()
    );
    let expected = json!({
        "final_url": format!("http://{server}/b"), "redirects": [{ "url": format!("http://{server}/a"), "status": 301 }],
        "status": 404, "content_type": "text/html", "title": "Fish & chips", "description": "A > B",
    });
    assert_eq!(found, expected);
}

#[test]
fn the_charset_comes_from_the_header_or_the_page() {
    for response in [
        &b"; charset=ISO-8859-1\r\n\r\n<meta charset=utf-8><title>Caf\xe9</title>"[..],
        b"\r\n\r\n<title>Caf\xe9</title><meta charset='windows-1252'>",
        b"\r\n\r\n<meta http-equiv=Content-Type content='text/html; charset=latin1'><title>Caf\xe9</title>",
        b"\r\n\r\n<title>Caf\xc3\xa9</title>",
    ] {
        let server = serve(move |_| [b"200 OK\r\ncontent-type: text/html", response].concat());
        assert_eq!(info(format!("http://{server}"), 60).unwrap()["title"], "Café");
    }
}

#[test]
fn schemes_redirects_size_and_time_are_bounded() {
    let server = serve(|path| match path {
        "/loop" => b"302 Found\r\nlocation: /loop\r\n\r\n".into(),
        "/file" => b"302 Found\r\nlocation: file:///none\r\n\r\n".into(),
        _ => format!("200 OK\r\n\r\n<title>{}</title>", "x".repeat(9000)).into(),
    });
    assert!(
        info(format!("http://{server}/loop"), 60)
            .unwrap_err()
            .contains("more than 10 redirects")
    );
    assert!(
        info(format!("http://{server}/file"), 60)
            .unwrap_err()
            .contains("only http and https")
    );
    assert_eq!(
        info(format!("http://{server}/endless"), 3600).unwrap()["title"],
        "x".repeat(300) + "…"
    );
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    assert!(
        info(format!("http://{}", silent.local_addr().unwrap()), 1)
            .unwrap_err()
            .contains("timed out")
    );
}
