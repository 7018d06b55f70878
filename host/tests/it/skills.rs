//! The skills extension.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::support::{
    Client, Home, LATEST, as_people_save, assert_hides, assert_mentions, eventually, names,
    repository,
};

const TIDY: &str = "skill://tidy/SKILL.md";

fn skill(name: &str) -> String {
    format!(
        "---\nname: {name}\ndescription: Résumé\nmetadata:\n  version: '1.0'\n  on: yes\n---\nDo it.\n"
    )
}

fn uris(list: &Value) -> Vec<&str> {
    list.as_array()
        .unwrap()
        .iter()
        .map(|entry| entry["uri"].as_str().unwrap())
        .collect()
}

/// Reads each file of a skill and checks it against the skill's entry, as a client must.
fn assert_verifies(client: &mut Client, skill: &Value) {
    for file in skill["resources"].as_array().unwrap() {
        let contents = client.read(file["uri"].as_str().unwrap()).unwrap();
        let bytes = match contents["text"].as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => BASE64_STANDARD
                .decode(contents["blob"].as_str().unwrap())
                .unwrap(),
        };
        let digest = ring::digest::digest(&ring::digest::SHA256, &bytes);
        let hex = String::from_iter(digest.as_ref().iter().map(|byte| format!("{byte:02x}")));
        assert_eq!(
            [&file["digest"], &file["size"]],
            [&json!(format!("sha256:{hex}")), &json!(bytes.len())]
        );
    }
}

#[test]
fn a_skill_is_listed_with_digests_and_its_files_and_directories_are_read() {
    let home = Home::new();
    home.write("skills/tidy/SKILL.md", skill("tidy"))
        .write("skills/tidy/my notes/é 50%.md", "Notes.")
        .write("skills/tidy/logo.png", b"\x89PNG\0")
        .write("skills/tidy/.env", "hidden")
        .write("skills/tidy/.gitignore", "*.log")
        .write("skills/tidy/run.log", "ignored")
        .write("skills/README.md", "In no skill.");
    let (folder, notes) = (
        "skill://tidy/my%20notes",
        "skill://tidy/my%20notes/%C3%A9%2050%25.md",
    );
    for revision in [LATEST, "2025-11-25"] {
        let mut client = home.serve_in(revision);
        let listed = client.list("skills");
        assert_eq!(uris(&listed), [TIDY]);
        assert_eq!(
            listed[0]["frontmatter"],
            json!({ "name": "tidy", "description": "Résumé", "metadata": { "version": "1.0", "on": "yes" } })
        );
        assert_eq!(
            uris(&listed[0]["resources"]),
            [TIDY, "skill://tidy/logo.png", notes]
        );
        assert_eq!(
            uris(&client.list("resources")),
            uris(&listed[0]["resources"])
        );
        assert_eq!(
            client.result("skills/get", json!({ "uri": TIDY }))["skill"],
            listed[0]
        );
        assert_verifies(&mut client, &listed[0]);
        let mut children = |uri| {
            client.result("resources/directory/read", json!({ "uri": uri }))["resources"].take()
        };
        let top = children("skill://tidy");
        assert_eq!(names(&top), ["tidy", "logo.png", "my notes"]);
        assert_eq!(
            [&top[2]["uri"], &top[2]["mimeType"]],
            [folder, "inode/directory"]
        );
        assert_eq!(uris(&children(folder)), [notes]);
        for (method, uri) in [
            ("skills/get", notes),
            ("resources/directory/read", TIDY),
            ("resources/directory/read", "skill://ti"),
        ] {
            assert_eq!(
                client
                    .request(method, json!({ "uri": uri }))
                    .unwrap_err()
                    .code,
                -32602
            );
        }
        for path in [".env", "run.log", "../README.md"] {
            assert!(client.read(&format!("skill://tidy/{path}")).is_err());
        }
    }
}

#[test]
fn a_skill_verifies_however_it_was_saved() {
    let home = Home::new();
    let count = as_people_save("").len();
    for n in 0..count {
        let file = if n % 2 == 0 { "SKILL.md" } else { "Skill.MD" };
        home.write(
            &format!("skills/s{n}/{file}"),
            &as_people_save(&("\n".repeat(n % 3) + &skill(&format!("s{n}"))))[n],
        );
    }
    let mut client = home.serve();
    for n in 0..count {
        let got = client.result(
            "skills/get",
            json!({ "uri": format!("skill://s{n}/SKILL.md") }),
        );
        assert_eq!(got["skill"]["frontmatter"]["description"], "Résumé");
        assert_verifies(&mut client, &got["skill"]);
        let served = client.read(got["skill"]["uri"].as_str().unwrap()).unwrap();
        assert!(served["text"].as_str().unwrap().starts_with("---"));
        assert_eq!(
            client.prompt(&format!("s{n}"), json!({})).unwrap(),
            "Do it."
        );
    }
}

#[test]
fn a_skill_is_a_prompt_for_a_client_without_the_extension() {
    let home = Home::new();
    home.write("skills/tidy/SKILL.md", skill("tidy"))
        .write("skills/tidy/notes.md", "Notes.")
        .write("skills/plan/SKILL.md", skill("plan"))
        .write("prompts/plan.md", "My own.");
    let mut client = home.serve();
    assert_eq!(
        names(&client.list("prompts")),
        ["plan", "skill-plan", "tidy"]
    );
    assert_eq!(client.prompt("skill-plan", json!({})).unwrap(), "Do it.");
    assert_mentions(
        &client
            .prompt("tidy", json!({ "arguments": "src" }))
            .unwrap(),
        &["Do it.", "skill://tidy/", "ARGUMENTS: src"],
    );
    client.capabilities = json!({ "extensions": { "io.modelcontextprotocol/skills": {} } });
    assert_eq!(names(&client.list("prompts")), ["plan"]);
    assert_mentions(&home.check_expecting(0), &["Skills: 2."]);
    let listing = home.run(&["list"]).output();
    assert_mentions(&listing, &["Skills (2)", "Resources (0)"]);
}

#[test]
fn nested_skills_and_namesakes_each_have_a_uri_that_ends_in_their_name() {
    let home = Home::new();
    for (folder, name) in [
        ("billing/refunds", "refunds"),
        ("support/refunds", "refunds"),
        ("outer", "outer"),
        ("outer/inner", "other"),
    ] {
        home.write(&format!("elsewhere/{folder}/SKILL.md"), skill(name));
    }
    let folder = home.path("elsewhere");
    let mut client = Client::start(
        home.command()
            .arg("--skills")
            .arg(&folder)
            .arg("--prompts")
            .arg(&folder),
        LATEST,
    );
    let listed = client.list("skills");
    assert_eq!(
        uris(&listed),
        ["billing/refunds", "other", "outer", "support/refunds"]
            .map(|path| format!("skill://{path}/SKILL.md"))
    );
    assert_eq!(
        uris(&listed[2]["resources"]),
        ["skill://outer/SKILL.md", "skill://outer/inner/SKILL.md"]
    );
    assert_eq!(
        names(&client.list("prompts")),
        ["billing-refunds", "other", "outer", "support-refunds"]
    );

    for (folder, name) in [
        ("outer", "outer"),
        ("outer/review", "review"),
        ("review", "review"),
    ] {
        home.write(&format!("skills/{folder}/SKILL.md"), skill(name));
    }
    assert_eq!(
        uris(&home.serve().list("skills"))[0],
        "skill://in.outer/review/SKILL.md"
    );
    home.check_expecting(0);
}

#[test]
fn a_change_is_live_and_has_new_digests() {
    let home = Home::new();
    let mut client = home.serve();
    home.write("skills/tidy/SKILL.md", skill("tidy"));
    eventually("the skill is served", || {
        uris(&client.list("skills")) == [TIDY]
    });
    for text in ["first", "other"] {
        let before = client.list("skills");
        home.replace(home.path("skills/tidy/notes.md"), text);
        eventually("the entry changes", || client.list("skills") != before);
        let listed = client.list("skills");
        assert_verifies(&mut client, &listed[0]);
    }
    std::fs::remove_file(home.path("skills/tidy/SKILL.md")).unwrap();
    eventually("the skill is gone", || client.list("skills") == json!([]));
    assert!(client.read("skill://tidy/notes.md").is_err());
}

#[test]
fn a_broken_or_oversized_skill_is_a_problem_and_the_others_are_served() {
    let home = Home::new();
    let broken = [
        ("bare", "Do it.", "bare/SKILL.md:1: a skill starts with"),
        (
            "yaml",
            "---\nname: yaml\ndescription: Use when: asked\n---\nx",
            "yaml/SKILL.md:3: its front matter is not valid YAML",
        ),
        (
            "unnamed",
            "---\ndescription: d\n---\nx",
            "unnamed/SKILL.md:1: a skill needs a `name`",
        ),
        (
            "spaces",
            "---\ndescription: d\nname: My Skill\n---\nx",
            "spaces/SKILL.md:3: a skill's `name`",
        ),
        (
            "many",
            &skill("many"),
            "many/SKILL.md:1: this skill has 513 files",
        ),
        ("large", &skill("large"), "clients take at most 16 MiB"),
        (
            "leak",
            &format!("{}token-0123456789abcdefghijklmnopqrstuv", skill("leak")),
            "leak/SKILL.md: its skill is skipped: it holds a secret",
        ),
    ];
    for (name, text, _) in broken {
        home.write(&format!("skills/{name}/SKILL.md"), text);
    }
    (0..512).for_each(|n| _ = home.write(&format!("skills/many/{n}"), ""));
    (0..2).for_each(|n| _ = home.write(&format!("skills/large/{n}"), vec![b'x'; 8 << 20]));
    home.write("skills/tidy/SKILL.md", skill("tidy"))
        .configure(&[
            "[[auth.tokens]]\ntoken = 'token-0123456789abcdefghijklmnopqrstuv'\nid = 'a'",
        ]);
    assert_eq!(uris(&home.serve().list("skills")), [TIDY]);
    let report = home.check_expecting(broken.len());
    assert_mentions(&report, &broken.map(|(.., message)| message));
    assert_hides(&report, &["token-0123"]);
}

#[cfg(unix)]
#[test]
fn a_link_leads_only_to_what_is_listed() {
    use crate::support::symlink;

    let home = Home::new();
    home.write("skills/tidy/SKILL.md", skill("tidy"))
        .write("outside/SKILL.md", skill("outside"));
    symlink(
        home.path("outside/SKILL.md"),
        home.path("skills/tidy/out.md"),
    )
    .unwrap();
    symlink(
        home.path("skills/tidy/SKILL.md"),
        home.path("skills/tidy/in.md"),
    )
    .unwrap();
    symlink(home.path("outside"), home.path("skills/linked")).unwrap();
    let listed = home.serve().list("skills");
    assert_eq!(uris(&listed), [TIDY]);
    assert_eq!(uris(&listed[0]["resources"]), [TIDY, "skill://tidy/in.md"]);
    assert_mentions(
        &home.check_expecting(1),
        &["skills/linked: this skill is skipped"],
    );
}

#[test]
fn the_shipped_skill_has_no_problem() {
    let home = Home::new();
    let folder = repository().join("skills");
    let report = home
        .run(&["check", "--skills", folder.to_str().unwrap()])
        .output();
    assert_mentions(&report, &["Skills: 1."]);
    assert_hides(&report, &["warning"]);
}
