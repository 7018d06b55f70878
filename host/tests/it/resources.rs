//! Resource files.

use std::fs;

use serde_json::json;

use crate::support::{Client, Home, LATEST, as_people_save, assert_mentions, names};

#[test]
fn a_name_is_encoded_once_and_decoded_once() {
    let home = Home::new();
    let cases = [
        ("50% plan.md", "50%25%20plan.md"),
        ("Café.md", "Caf%C3%A9.md"),
        ("a#b.md", "a%23b.md"),
        ("a%20b.md", "a%2520b.md"),
        ("a..b.txt", "a..b.txt"),
        ("sub/[x].md", "sub/%5Bx%5D.md"),
        #[cfg(unix)]
        ("x?.md", "x%3F.md"),
    ];
    for (name, _) in cases {
        home.write(&format!("resources/{name}"), name);
    }
    let mut client = home.serve();
    for (name, encoded) in cases {
        let uri = home.uri(&format!("resources/{encoded}"));
        let mime_type = if name.ends_with(".md") {
            "text/markdown"
        } else {
            "text/plain"
        };
        assert_eq!(
            client.listed("resources", name),
            json!({ "uri": uri, "name": name, "mimeType": mime_type, "size": name.len() })
        );
        assert_eq!(
            client.read(&uri).unwrap(),
            json!({ "uri": uri, "mimeType": mime_type, "text": name })
        );
    }
}

#[test]
fn text_is_text_and_the_rest_is_a_blob_with_its_bytes() {
    let home = Home::new();
    let cases: [(&str, &[u8], &str, &str, &str); 8] = [
        (
            "bom.TXT",
            b"\xef\xbb\xbfa\r\n",
            "text/plain",
            "text",
            "a\r\n",
        ),
        ("wide.txt", b"\xff\xfe\xe9\x00", "text/plain", "text", "é"),
        ("Makefile", b"all:", "text/plain", "text", "all:"),
        ("app.ts", b"let a", "text/plain", "text", "let a"),
        ("empty.json", b"", "application/json", "text", ""),
        ("latin.txt", b"caf\xe9", "text/plain", "blob", "Y2Fm6Q=="),
        ("ascii.pdf", b"%PDF", "application/pdf", "blob", "JVBERg=="),
        (
            "zeros",
            b"\0\0\0",
            "application/octet-stream",
            "blob",
            "AAAA",
        ),
    ];
    for (name, bytes, ..) in cases {
        home.write(&format!("resources/{name}"), bytes);
    }
    let mut client = home.serve();
    for (name, _, mime_type, key, expected) in cases {
        let uri = home.uri(&format!("resources/{name}"));
        assert_eq!(
            client.read(&uri).unwrap(),
            json!({ "uri": uri, "mimeType": mime_type, key: expected })
        );
    }
}

#[test]
fn reading_a_folder_lists_its_children() {
    let home = Home::new();
    for name in ["a.txt", "sub/b.txt", "sub/c.txt", "sub-2.txt", ".hidden"] {
        home.write(&format!("resources/{name}"), "");
    }
    let mut client = home.serve();
    for (folder, children) in [
        ("", &["a.txt", "sub-2.txt", "sub/"][..]),
        ("/sub/", &["sub/b.txt", "sub/c.txt"]),
    ] {
        let listing = client
            .read(&home.uri(&format!("resources{folder}")))
            .unwrap();
        let expected: Vec<String> = children
            .iter()
            .map(|child| home.uri(&format!("resources/{child}")))
            .collect();
        assert_eq!(
            listing["text"]
                .as_str()
                .unwrap()
                .lines()
                .collect::<Vec<_>>(),
            expected
        );
    }
}

#[test]
fn what_is_not_listed_cannot_be_read() {
    let home = Home::new();
    for secret in [
        "secret.txt",
        "resources-2/secret.txt",
        "resources/.env",
        "resources/.git/config",
        "resources/a.key",
        "resources/build/out",
    ] {
        home.write(secret, "secret");
    }
    home.write("resources/.gitignore", "*.key\nbuild/\n!.env")
        .write(".gitignore", "*.txt");
    home.write("resources/sub/.ignore", "!public.key")
        .write("resources/sub/public.key", "public");
    home.write("resources/open.txt", "open");
    #[cfg(unix)]
    for (link, target) in [
        ("out", "../secret.txt"),
        ("up", ".."),
        ("env", ".env"),
        ("key", "a.key"),
        ("loop", "loop"),
        ("inner", "open.txt"),
    ] {
        crate::support::symlink(target, home.path(&format!("resources/{link}"))).unwrap();
    }
    #[cfg(unix)]
    assert!(
        std::process::Command::new("mkfifo")
            .arg(home.path("resources/pipe"))
            .status()
            .unwrap()
            .success()
    );

    let mut client = home.serve();
    let listed = &["inner", "open.txt", "sub/public.key"][usize::from(cfg!(windows))..];
    assert_eq!(names(&client.list("resources")), listed);
    assert_eq!(
        client
            .read(&home.uri(&format!("resources/{}", listed[0])))
            .unwrap()["text"],
        "open"
    );
    let inside = [
        "../secret.txt",
        "%2e%2e/secret.txt",
        "%2E%2E%2Fsecret.txt",
        "..%2fsecret.txt",
        "%252e%252e/secret.txt",
        "..%5csecret.txt",
        "sub/../../secret.txt",
        "open.txt%00",
        "open.txt?x",
        "..",
        ".env",
        "%2eenv",
        ".git",
        ".git/config",
        ".gitignore",
        "a.key",
        "build",
        "build/out",
        "out",
        "up/secret.txt",
        "env",
        "key",
        "loop",
        "pipe",
    ];
    let outside = [
        home.uri("secret.txt"),
        home.uri("resources-2/secret.txt"),
        "file:///".into(),
        "open.txt".into(),
    ];
    for uri in inside
        .iter()
        .map(|path| home.uri(&format!("resources/{path}")))
        .chain(outside)
    {
        assert_eq!(client.read(&uri).expect_err(&uri).code, -32602, "{uri}");
    }
}

#[test]
#[cfg(unix)]
fn a_listed_file_that_becomes_a_link_is_not_followed() {
    let home = Home::new();
    home.write("resources/a.txt", "a")
        .write("resources/sub/b.txt", "b")
        .write("resources/.private/b.txt", "secret");
    let mut client = home.serve();
    assert_eq!(names(&client.list("resources")), ["a.txt", "sub/b.txt"]);
    fs::remove_file(home.path("resources/a.txt")).unwrap();
    fs::remove_dir_all(home.path("resources/sub")).unwrap();
    crate::support::symlink(".private/b.txt", home.path("resources/a.txt")).unwrap();
    crate::support::symlink(".private", home.path("resources/sub")).unwrap();
    for name in ["a.txt", "sub/b.txt"] {
        assert_eq!(
            client
                .read(&home.uri(&format!("resources/{name}")))
                .unwrap_err()
                .code,
            -32602
        );
    }
}

#[test]
fn an_ignore_file_holds_however_it_was_saved() {
    let home = Home::new();
    let unreadable = b"caf\xe9\n*.key".to_vec();
    for (n, bytes) in as_people_save("*.key\n")
        .into_iter()
        .chain([unreadable])
        .enumerate()
    {
        home.write(&format!("resources/{n}/.gitignore"), bytes);
        home.write(&format!("resources/{n}/a.key"), "")
            .write(&format!("resources/{n}/a"), "");
    }
    let mut client = home.serve();
    assert_eq!(
        names(&client.list("resources")),
        ["0/a", "1/a", "2/a", "3/a", "4/a"]
    );
    // The scan answers a waiting list before it logs its problems.
    client.wait_for_log("is not served");
    assert_mentions(
        &client.finish(),
        &["5/.gitignore: its folder is not served"],
    );
}

#[test]
fn the_config_is_never_a_resource() {
    let home = Home::new();
    home.write("zmcp.toml", "")
        .write("zmcp.toml.bak", "")
        .write("other.toml", "")
        .write("notes.md", "");
    #[cfg(unix)]
    crate::support::symlink("zmcp.toml", home.path("alias")).unwrap();
    let mut client = Client::start(
        home.command()
            .arg(home.path(""))
            .arg("--config")
            .arg(home.path("other.toml")),
        LATEST,
    );
    assert_eq!(names(&client.list("resources")), ["notes.md"]);
    assert!(client.read(&home.uri("zmcp.toml")).is_err());
}

#[test]
fn a_file_past_the_limit_names_the_key() {
    let home = Home::new();
    fs::File::create(home.path("resources/large.bin"))
        .unwrap()
        .set_len(1 << 40)
        .unwrap();
    let failure = home
        .serve()
        .read(&home.uri("resources/large.bin"))
        .unwrap_err();
    assert_mentions(&failure.message, &["10 MiB", "limits.resource_size"]);
}

#[test]
#[cfg(any(windows, target_os = "macos"))]
fn what_the_system_marks_as_hidden_is_not_served() {
    use crate::support::{eventually, hide};

    let home = Home::with(&["hello"]);
    for file in [
        "resources/Library/a.md",
        "resources/b.md",
        "resources/c.md",
        "prompts/Library/d.md",
        "prompts/e.md",
    ] {
        home.write(file, "text");
    }
    for path in [
        "resources/Library",
        "resources/b.md",
        "prompts/Library",
        "prompts/e.md",
    ] {
        hide(&home.path(path));
    }
    hide(&home.plugin("hello"));
    let mut client = home.serve();
    assert_eq!(names(&client.list("resources")), ["c.md"]);
    assert_eq!(
        [client.list("prompts"), client.list("tools")],
        [json!([]), json!([])]
    );
    assert!(client.read(&home.uri("resources/Library/a.md")).is_err());

    hide(&home.path("resources/c.md"));
    eventually("it is no longer listed", || {
        client.list("resources") == json!([])
    });
    // A folder that the user names is served, as with a name that starts with a dot.
    let mut named = Client::start(home.command().arg(home.path("resources/Library")), LATEST);
    assert_eq!(names(&named.list("resources")), ["a.md"]);
}
