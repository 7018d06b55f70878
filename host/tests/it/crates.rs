//! The crate that `zmcp new` writes: in git, in a workspace, and beside other plugins.

use std::{fs, path::Path, process::Command};

use crate::support::{
    CACHE, Home, Ran, assert_mentions, commit_all, machine_shell, repository, symlink,
};

impl Home {
    /// An author whose cache already has the dependencies that other tests have compiled.
    fn of_author() -> Self {
        let (home, shared) = (
            Self::new(),
            Path::new(env!("CARGO_TARGET_TMPDIR")).join("authors"),
        );
        fs::create_dir_all(&shared).unwrap();
        fs::create_dir_all(home.in_user(CACHE)).unwrap();
        symlink(shared, home.in_user(CACHE).join("build")).unwrap();
        home
    }

    fn author(&self, arguments: &[&str]) -> Ran {
        Ran::of(
            self.author_command()
                .env_remove("CARGO_TARGET_DIR")
                .args(arguments),
            "",
        )
    }

    fn shell(&self, command: &str) -> String {
        Ran::of(machine_shell(command).current_dir(&self.user), "").output()
    }

    fn cargo(&self, folder: &str, arguments: &[&str]) -> Ran {
        let (mut cargo, author) = (Command::new(env!("CARGO")), self.author_command());
        cargo.envs(
            author
                .get_envs()
                .filter_map(|(name, value)| Some((name, value?))),
        );
        Ran::of(cargo.current_dir(self.in_user(folder)).args(arguments), "")
    }

    fn replace_in(&self, file: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.in_user(file)).unwrap();
        assert!(text.contains(old), "{text}");
        fs::write(self.in_user(file), text.replace(old, new)).unwrap();
    }
}

#[test]
fn a_fresh_clone_of_four_files_is_added_served_and_passes_its_test() {
    let home = Home::of_author();
    assert_mentions(
        &home.author(&["new", "My Counter"]).output(),
        &["Next: zmcp add 'My Counter'"],
    );
    commit_all(&home.in_user("My Counter"));
    let files = home
        .shell("git clone -q 'My Counter' clone && rm -r 'My Counter' && git -C clone ls-files");
    assert_eq!(files, ".gitignore\nCargo.lock\nCargo.toml\nsrc/lib.rs\n");
    // Without zmcp's copy of the API, cargo must not look for it in a registry.
    let unprepared = home.cargo("clone", &["metadata", "--format-version=1"]);
    assert_mentions(&unprepared.stderr, &[".zmcp/plugin-api/Cargo.toml"]);

    let added = home.author(&["add", "clone"]);
    assert!(!added.stderr.contains("warning"), "{added:?}");
    assert_mentions(
        &added.output(),
        &["Home: ", "my_counter(text)", "network = false"],
    );
    assert_eq!(
        home.run(&["call", "my_counter", "text=a b"]).output(),
        "2\n"
    );
    assert_mentions(
        &home.cargo("clone", &["test", "--release"]).output(),
        &["1 passed"],
    );
    assert_eq!(home.shell("git -C clone status --short"), " M Cargo.lock\n");
    let lock = fs::read_to_string(home.in_user("clone/Cargo.lock")).unwrap();
    let mut own = lock
        .split("[[package]]")
        .filter(|package| package.contains("name = \"zmcp"));
    assert!(own.clone().count() == 3 && own.all(|package| !package.contains("source")));
}

#[test]
fn a_crate_follows_the_zmcp_that_adds_it() {
    let home = Home::of_author();
    home.author(&["new", "follower"]).output();
    let api = home.in_user("follower/.zmcp/plugin-api/src");
    fs::write(api.join("lib.rs"), "compile_error!(\"an older API\");").unwrap();
    fs::write(api.join("left_over.rs"), "").unwrap();
    home.author(&["add", "follower"]).output();
    assert!(!api.join("left_over.rs").exists());
}

#[test]
fn plugins_share_their_dependencies_but_never_their_own_code() {
    let home = Home::of_author();
    for (project, number) in [("first", "1"), ("second", "2")] {
        let folder = format!("{project}/twin");
        home.author(&["new", &folder]).output();
        home.shell(&format!(
            "cd {folder} && mkdir -p part/src && echo 'pub const N: usize = {number};' >part/src/lib.rs && \
             printf '[package]\\nname = \"part\"\\nedition = \"2024\"' >part/Cargo.toml && echo 'part.path = \"part\"' >>Cargo.toml"
        ));
        home.replace_in(
            &format!("{folder}/src/lib.rs"),
            ".count()",
            &format!(".count() + part::N + {number}0"),
        );
    }
    // Both are now older than any build, which is what makes cargo take one for the other.
    for (index, (project, expected)) in [("first", "11\n"), ("second", "22\n"), ("first", "11\n")]
        .into_iter()
        .enumerate()
    {
        let added = home.author(&["add", &format!("{project}/twin")]);
        let mut compiled = added
            .stderr
            .lines()
            .filter_map(|line| line.trim().strip_prefix("Compiling "));
        assert!(
            index == 0
                || compiled.all(|name| name.starts_with("twin ") || name.starts_with("part ")),
            "{added:?}"
        );
        added.output();
        assert_eq!(home.run(&["call", "twin", "text="]).output(), expected);
    }
}

#[test]
fn crates_are_members_of_the_workspace_that_they_are_made_in_or_moved_to() {
    let home = Home::of_author();
    for name in ["moved_one", "moved_two"] {
        home.author(&["new", &format!("work/tools/{name}")])
            .output();
    }
    let manifest = "# Mine.\r\n[workspace]\r\nresolver = '3'\r\nmembers = ['tools/*']\r\n";
    fs::write(home.in_user("work/Cargo.toml"), manifest).unwrap();
    for folder in ["work/made", "work/tools/matched"] {
        assert_mentions(
            &home.author(&["new", folder]).output(),
            &["member of the workspace"],
        );
    }
    assert_eq!(
        fs::read_to_string(home.in_user("work/Cargo.toml")).unwrap(),
        manifest.replace("*']", "*', \"made\"]\r\nexclude = [\".zmcp\"]")
    );
    commit_all(&home.in_user("work"));
    home.shell("git clone -q work clone");

    let added = home.author(&["add", "clone/made"]);
    assert!(!added.stderr.contains("warning"), "{added:?}");
    added.output();
    home.author(&["add", "clone", "--package", "moved-two"])
        .output();
    home.shell("mkdir -p away/deep && cp -r clone/tools/matched away/deep");
    home.author(&["add", "away/deep/matched"]).output();
    assert!(!home.in_user("away/.zmcp").exists());
    assert_eq!(home.serve().tools(), ["made", "matched", "moved_two"]);
    assert_eq!(
        home.cargo("clone", &["tree", "--workspace", "--depth=0"])
            .output()
            .split_terminator("\n\n")
            .count(),
        4
    );
}

#[test]
fn a_crate_in_zmcps_own_checkout_stands_alone() {
    let home = Home::of_author();
    home.shell("touch zmcp.sh && echo '[workspace]' >Cargo.toml");
    home.author(&["new", "alone"]).output();
    home.author(&["add", "alone"]).output();
    assert_eq!(home.shell("cat Cargo.toml"), "[workspace]\n");
}

#[test]
fn a_crate_that_the_first_release_wrote_still_builds() {
    let home = Home::of_author();
    let (git, template) = (
        format!("git -C '{}'", repository().display()),
        "35ee830:host/src/authoring/template",
    );
    if Ran::of(
        &mut machine_shell(&format!("{git} cat-file -e 35ee830")),
        "",
    )
    .code
        != Some(0)
    {
        return eprintln!("skipped: this checkout lacks the first release");
    }
    home.shell(&format!(
        r#"mkdir -p old/src old/sdk && cd old && {git} archive 35ee830 plugin-api | tar -xC sdk &&
        {git} show {template}/lib.rs.txt | sed s/LIBRARY/old/ >src/lib.rs &&
        {git} show {template}/manifest.toml | sed -e s/PACKAGE/old/ -e 's|DEPENDENCY|{{ path = "sdk/plugin-api" }}|' >Cargo.toml &&
        (echo '[workspace]'; {git} show 35ee830:Cargo.toml | awk '/^\[/ {{ keep = /^\[workspace\./ }} keep') >sdk/Cargo.toml"#
    ));
    fs::copy(
        repository().join("Cargo.lock"),
        home.in_user("old/Cargo.lock"),
    )
    .unwrap();
    Ran::of(home.author_command().args(["add", "old"]), "").output();
    assert_eq!(home.run(&["call", "old", "text=a b"]).output(), "2\n");
    assert_eq!(home.inventory()["old"]["version"], serde_json::Value::Null);
}
