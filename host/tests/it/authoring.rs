//! Writing a plugin outside this workspace, as the docs describe it.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Home, OutsideCrate, assert_mentions, built, code_blocks, repository};

const GUIDE: &str = "resources/writing-a-plugin.md";

#[test]
fn the_plugin_in_the_guide_and_the_readme_builds_and_is_served() {
    let source = &code_blocks(GUIDE, "rust")[0];
    assert_eq!(source, &code_blocks("README.md", "rust")[0]);
    let outside = OutsideCrate::plugin("word-count", "");
    outside.write("src/lib.rs", source);
    let home = Home::new();
    outside.build(&[]);
    home.drop_in(&built("word_count"));
    let mut client = home.serve();
    assert_eq!(
        client.listed("tools", "count_words")["annotations"],
        json!({ "readOnlyHint": true })
    );
    assert_eq!(
        client.text(
            "count_words",
            json!({ "text": "a bb ccc", "min_length": 2 })
        ),
        "2"
    );
}

#[test]
fn the_references_code_compiles_without_a_warning() {
    let more = "features = ['files', 'tokio']\n[dependencies]\nlog = '0.4'\ntracing = { version = '0.1', default-features = false }\nschemars = '1'\nserde = { version = '1', features = ['derive'] }\ntokio = { version = '1', features = ['time'] }";
    let outside = OutsideCrate::plugin("reference", more);
    outside.write("src/lib.rs", "");
    let pages = ["docs/plugins.md", "docs/plugin-api.md", "docs/debugging.md"];
    let examples = pages.map(|page| code_blocks(page, "rust")).concat();
    for (n, source) in examples.iter().enumerate() {
        outside.write(
            &format!("examples/block{n}.rs"),
            &format!("{source}\nfn main() {{}}"),
        );
    }
    outside.build(&["--examples"]);
    assert_mentions(
        &passing_tests(&outside, "--examples"),
        &["it_greets_in_the_configured_way", "it_serves_the_caller"],
    );
}

#[test]
fn the_manual_shows_each_function_of_the_api_with_its_types_and_an_example() {
    let read = |path: &str| fs::read_to_string(repository().join(path)).unwrap();
    let page = read("docs/plugin-api.md");
    let tables: String = page.lines().filter(|line| line.contains('`')).collect();
    let examples = ["docs/plugin-api.md", "docs/plugins.md"]
        .map(|page| code_blocks(page, "rust").concat())
        .concat();
    let modules = "address asynchronous completion content context files/mod files/paths input isolation plain prompt question settings testing tool wire/caller wire/client wire/needs";
    let sources: String = modules
        .split(' ')
        .map(|module| read(&format!("plugin-api/src/{module}.rs")))
        .collect();
    let functions = regex::Regex::new(r"pub fn (\w+)").unwrap();
    // Only the macros' own code calls these.
    let hidden = ["prompt_reply", "typed_prompt", "typed_tool"];
    for found in functions
        .captures_iter(&sources)
        .filter(|found| !hidden.contains(&&found[1]))
    {
        let call = regex::Regex::new(&format!(r"\b{}(\(|::<|<)", &found[1])).unwrap();
        assert!(
            call.is_match(&tables) && call.is_match(&examples),
            "{}",
            &found[0]
        );
    }
}

#[test]
fn each_step_of_the_tutorial_builds_and_the_last_keeps_a_list() {
    let steps = code_blocks("docs/getting-started.md", "rust");
    let [first, tools, tests] = &steps[..] else {
        panic!("{steps:?}")
    };
    let more = "[dependencies]\nschemars = '1'\nserde = { version = '1', features = ['derive'] }\nserde_json = '1'";
    let (outside, home) = (OutsideCrate::plugin("to-do", more), Home::new());
    outside.write("src/lib.rs", first);
    outside.build(&[]);
    outside.write("src/lib.rs", &format!("{tools}\n{tests}"));
    outside.build(&[]);
    assert_mentions(&passing_tests(&outside, "--lib"), &["1 passed"]);

    home.drop_in(&built("to_do"));
    home.run(&[
        "call",
        "add_task",
        "title=Water the plants",
        "priority=high",
    ])
    .output();
    assert_mentions(
        &home.run(&["call", "list_tasks"]).output(),
        &["Water the plants", "high"],
    );
}

fn passing_tests(outside: &OutsideCrate, targets: &str) -> String {
    let output = outside.cargo(&["test", targets]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn a_misuse_of_a_macro_says_what_to_do() {
    let cases = [
        ("#[tool] struct A;", "goes on a function"),
        ("#[tool(readonly)] fn a() {}", "takes `read_only`"),
        ("#[tool(read_only, destructive)] fn a() {}", "remove one"),
        ("#[tool(name = \"a.b\")] fn a() {}", "1 to 64 of"),
        ("#[tool] fn a(_text: &str) {}", "use `String`"),
        ("#[tool] fn a(_text: Option<&str>) {}", "use `String`"),
        ("#[resource] fn a() {}", "needs a URI"),
        (
            "#[resource(uri = \"a://{b}\")] fn a() {}",
            "add a parameter",
        ),
        ("#[prompt] fn a() -> u8 { 1 }", "a `Message`"),
        ("#[tool] fn a<T>(_t: T) {}", "use concrete types"),
        ("#[tool] fn a((_x, _y): (u8, u8)) {}", "a plain name"),
        (
            "#[tool] fn a(#[arg(optional)] _x: u8) {}",
            "takes `default`",
        ),
        (
            "struct S; impl S { #[tool] fn a(&self) {} }",
            "free function",
        ),
        ("#[tool] async fn a() {}", "features = [\"tokio\"]"),
        (
            "struct S; #[tool] fn a(_s: S) {}",
            "add `#[derive(serde::Deserialize, schemars::JsonSchema)]`",
        ),
        (
            "#[tool] fn a(_c: zmcp_plugin_api::Context) {}",
            "`context: &Context`",
        ),
        (
            "struct S; #[tool] fn a() -> S { S }",
            "`#[derive(Serialize)]`",
        ),
        ("#[tool] fn a() -> Result<u8, ()> { Ok(1) }", "Display"),
        (
            "fn a() {} plugin!(tools = [a]);",
            "put #[tool] on the function `a`",
        ),
        ("#[tool] fn a() {} plugin!(a);", "plugin!(tools = ["),
    ];
    let outside = OutsideCrate::plugin("misuse", "");
    outside.write("src/lib.rs", "");
    for (n, (source, _)) in cases.iter().enumerate() {
        outside.write(
            &format!("examples/case{n}.rs"),
            &format!("use zmcp_plugin_api::*;\n{source}\nfn main() {{}}"),
        );
    }
    let output = outside.cargo(&[
        "build",
        "--examples",
        "--keep-going",
        "--message-format=json",
    ]);
    let messages: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .map(Result::unwrap)
        .collect();
    for (n, (_, advice)) in cases.iter().enumerate() {
        let errors = messages.iter().filter(|m| {
            m["target"]["name"] == format!("case{n}") && m["message"]["level"] == "error"
        });
        let rendered: String = errors
            .map(|error| error["message"]["rendered"].as_str().unwrap())
            .collect();
        assert_mentions(&rendered, &[advice]);
    }
}

#[test]
fn no_profile_strips_a_library_since_macos_27_may_refuse_it() {
    let manifest: Value =
        toml::from_str(&fs::read_to_string(repository().join("Cargo.toml")).unwrap()).unwrap();
    for (name, profile) in manifest["profile"].as_object().unwrap() {
        let base = &manifest["profile"][profile["inherits"].as_str().unwrap_or(name)];
        assert_eq!(
            profile.get("strip").unwrap_or(&base["strip"]),
            "none",
            "{name}"
        );
        let packages = profile["package"].as_object().into_iter().flatten();
        let mut stripped = packages.filter(|(_, own)| own.get("strip").is_some());
        assert!(stripped.all(|(package, _)| package == "zmcp"), "{name}");
    }
}
