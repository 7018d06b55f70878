//! A change costs what it touches, and still misses nothing.

use std::{
    fs,
    mem::MaybeUninit,
    os::{fd::OwnedFd, unix::fs::symlink},
    path::Path,
    sync::Arc,
};

use futures_util::future::BoxFuture;
use rustix::fs::inotify::{self, CreateFlags, WatchFlags};
use serde_json::json;
use zmcp_config::{Config, Overrides};
use zmcp_pipeline::{Backend, Catalog, Offer, Profile, Request, Response};
use zmcp_protocol::CallError;

use crate::support::{Client, Home, eventually, names};

/// Sees whether anyone opens a file or a folder.
struct Opens(OwnedFd);

impl Opens {
    fn of(path: &Path) -> Self {
        let watch = inotify::init(CreateFlags::NONBLOCK | CreateFlags::CLOEXEC).unwrap();
        inotify::add_watch(&watch, path, WatchFlags::OPEN).unwrap();
        Self(watch)
    }

    fn have_happened(&self) -> bool {
        inotify::Reader::new(&self.0, &mut [MaybeUninit::uninit(); 4096])
            .next()
            .is_ok()
    }
}

#[track_caller]
fn wait_for_resources(client: &mut Client, expected: &[&str]) {
    eventually(&format!("the resources are {expected:?}"), || {
        names(&client.list("resources")) == expected
    });
}

#[test]
fn saving_a_resource_or_an_ignored_file_reads_no_folder() {
    let home = Home::new();
    home.write("resources/.ignore", "*.log\nbuild/")
        .write("resources/other/b.txt", "")
        .write("resources/a.txt", "");
    let mut client = home.serve();
    wait_for_resources(&mut client, &["a.txt", "other/b.txt"]);
    let opens = Opens::of(&home.path("resources/other"));
    for ignored in ["debug.log", ".a.txt.swp", "build/output"] {
        home.write(&format!("resources/{ignored}"), "");
    }
    home.replace(home.path("resources/a.txt"), "saved");
    eventually("the new size is listed", || {
        client.list("resources")[0]["size"] == 5
    });
    home.write("resources/new.txt", "");
    fs::remove_file(home.path("resources/a.txt")).unwrap();
    wait_for_resources(&mut client, &["new.txt", "other/b.txt"]);
    home.edit(&client, &["limits.call_timeout = '1m'"]);
    assert!(!opens.have_happened());

    home.write("resources/.ignore", "build/");
    wait_for_resources(&mut client, &["debug.log", "new.txt", "other/b.txt"]);
    assert!(opens.have_happened());
}

#[test]
fn saving_a_prompt_reads_no_other_prompt() {
    let home = Home::new();
    let mut client = home
        .write("prompts/a.md", "old")
        .write("prompts/b.md", "other")
        .serve();
    assert_eq!(client.prompt("a", json!({})).unwrap(), "old");
    let opens = Opens::of(&home.path("prompts/b.md"));
    home.replace(home.path("prompts/a.md"), "new");
    eventually("it is served", || {
        client.prompt("a", json!({})).unwrap() == "new"
    });
    assert!(!opens.have_happened());
}

#[test]
fn a_folder_that_is_no_longer_served_loses_its_watches() {
    let home = Home::new();
    for number in 0..50 {
        home.write(&format!("large/{number}/a.txt"), "");
    }
    let mut client = home
        .write("small/a.txt", "")
        .configure(&["folders.resources = ['large']"])
        .serve();
    let pid = client.child.id();
    let watches = || {
        let descriptors = fs::read_dir(format!("/proc/{pid}/fdinfo"))
            .unwrap()
            .flatten();
        let infos = descriptors.filter_map(|descriptor| fs::read_to_string(descriptor.path()).ok());
        infos
            .map(|info| info.matches("inotify wd:").count())
            .sum::<usize>()
    };
    client.list("resources");
    assert!(watches() > 50);
    home.edit(&client, &["folders.resources = ['small']"]);
    eventually("they are released", || watches() < 25);
    home.write("small/b.txt", "");
    wait_for_resources(&mut client, &["a.txt", "b.txt"]);
}

#[test]
fn a_file_stops_being_served_once_a_link_makes_it_private() {
    let home = Home::new();
    home.write("resources/rules.txt", "")
        .write("resources/secret.md", "")
        .write("first.toml", "[server]");
    home.write("resources/production.toml", "server.name = 'production'");
    symlink("rules.txt", home.path("resources/.ignore")).unwrap();
    symlink("first.toml", home.path("zmcp.toml")).unwrap();
    let mut client = home.serve();
    wait_for_resources(&mut client, &["production.toml", "rules.txt", "secret.md"]);
    home.write("resources/rules.txt", "secret.md");
    wait_for_resources(&mut client, &["production.toml", "rules.txt"]);
    symlink("resources/production.toml", home.path(".next")).unwrap();
    fs::rename(home.path(".next"), home.path("zmcp.toml")).unwrap();
    wait_for_resources(&mut client, &["rules.txt"]);
}

#[test]
fn a_new_repository_above_a_resource_folder_brings_its_ignore_rules() {
    let home = Home::new();
    home.write("resources/a.txt", "")
        .write("resources/b.txt", "")
        .write("../.gitignore", "b.txt");
    let mut client = home.serve();
    wait_for_resources(&mut client, &["a.txt", "b.txt"]);
    home.write("../.git/HEAD", "");
    wait_for_resources(&mut client, &["a.txt"]);
}

#[test]
fn the_audit_file_stays_open_until_it_is_rotated() {
    let home = Home::with(&["hello"]);
    let mut client = home.configure(&["audit.file = 'audit.jsonl'"]).serve();
    let mut call = || client.text("echo", json!({ "message": "" }));
    call();
    let opens = Opens::of(&home.path("audit.jsonl"));
    call();
    assert!(!opens.have_happened());
    fs::rename(home.path("audit.jsonl"), home.path("audit.1")).unwrap();
    call();
    assert_eq!(
        ["audit.1", "audit.jsonl"].map(|file| home.recorded(file).len()),
        [2, 1]
    );
}

struct OneTool(Profile, Arc<Offer>);

impl Backend for OneTool {
    fn profile(&self) -> &Profile {
        &self.0
    }

    fn offer(&self) -> Arc<Offer> {
        self.1.clone()
    }

    fn call<'a>(&'a self, _: Request<'a>) -> BoxFuture<'a, Result<Response, CallError>> {
        unreachable!("only its offer is used")
    }
}

#[test]
fn a_new_catalog_compiles_only_the_tools_whose_table_or_backend_has_changed() {
    let home = Home::new();
    let backend = |name: &str| -> Arc<dyn Backend> {
        let tools = vec![Offer::parse(&json!({ "name": name, "inputSchema": {} }))];
        let profile = Profile {
            name: name.to_owned(),
            ..Profile::default()
        };
        Arc::new(OneTool(
            profile,
            Arc::new(Offer {
                tools,
                ..Offer::default()
            }),
        ))
    };
    let config = |title: &str| {
        home.configure(&[&format!("[tools]\nkept.from = 'a.a'\nedited = {{ from = 'a.a', title = '{title}' }}\nrebuilt.from = 'b.b'")]);
        let overrides = Overrides {
            file: Some(home.path("zmcp.toml")),
            ..Overrides::default()
        };
        Arc::new(Config::load(&overrides).unwrap())
    };
    let (a, plain) = (backend("a"), backend("plain"));
    let first = Catalog::new(
        config("old"),
        &[a.clone(), backend("b"), plain.clone()],
        None,
    );
    let second = Catalog::new(config("new"), &[a, backend("b"), plain], Some(&first));
    let is_reused = |name| Arc::ptr_eq(&first.tools[name], &second.tools[name]);
    assert_eq!(
        ["kept", "plain", "edited", "rebuilt"].map(is_reused),
        [true, true, false, false]
    );
}
