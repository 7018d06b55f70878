use proptest::prelude::*;

use super::*;

fn paths(list: &[&str]) -> Vec<PathBuf> {
    list.iter().map(PathBuf::from).collect()
}

fn arguments(confinement: &Confinement) -> Vec<String> {
    let essentials = Essentials {
        program: "/zmcp".as_ref(),
        library: Some("/cache/a.lib".as_ref()),
        working_folder: "/own/tmp".as_ref(),
    };
    let arguments = Profile::new(confinement, &essentials).into_arguments();
    Vec::from_iter(
        arguments
            .into_iter()
            .map(|word| word.into_string().unwrap()),
    )
}

/// Returns the rules that follow those of every worker, with the paths in place of their parameters.
fn rules(confinement: &Confinement) -> Vec<String> {
    let arguments = arguments(confinement);
    let mut rules = (arguments[1]
        .strip_prefix(include_str!("always.sb"))
        .unwrap())
    .to_owned();
    for option in &arguments[2..] {
        let (name, path) = option.strip_prefix("-D").unwrap().split_once('=').unwrap();
        rules = rules.replace(&format!("(param \"{name}\")"), path);
    }
    rules.lines().map(str::to_owned).collect()
}

/// Returns the rules that a worker with these grants has beyond those of `lesser`.
fn added(lesser: &Confinement, greater: &Confinement) -> Vec<String> {
    let (common, mut all) = (rules(lesser), rules(greater));
    all.retain(|rule| !common.contains(rule));
    all
}

#[test]
fn with_no_grants_a_worker_has_only_what_it_needs_to_start() {
    assert_eq!(
        rules(&Confinement::default()),
        [
            "(allow file-read* file-map-executable (literal /zmcp) (literal /cache/a.lib))",
            "(allow process-exec (literal /zmcp))",
            "(allow file-read* (literal /own/tmp))",
            "(deny file-write-setugid)",
        ]
    );
}

#[test]
fn the_rules_of_every_worker_start_closed_and_allow_no_network_or_program() {
    let lines = include_str!("always.sb").lines();
    let rules = String::from_iter(lines.filter(|line| !line.starts_with(';')));
    assert!(rules.starts_with("(version 1)(deny default)"));
    assert_eq!(rules.matches('(').count(), rules.matches(')').count());
    for operation in [
        "network",
        "process-exec",
        "process-fork",
        "file-read*",
        "file-write*",
    ] {
        assert!(!rules.contains(operation), "{operation}");
    }
}

#[test]
fn granted_paths_can_be_used_but_not_replaced_by_links() {
    let confinement = Confinement {
        read: paths(&["/notes"]),
        write: paths(&["/work", "/work/inner"]),
        ..Confinement::default()
    };
    assert_eq!(
        added(&Confinement::default(), &confinement),
        [
            "(allow file-read* file-map-executable (subpath /notes) (subpath /work) (subpath /work/inner))",
            "(allow file-write* file-link (subpath /work) (subpath /work/inner))",
            "(deny file-write-unlink (literal /work))",
        ]
    );
}

#[test]
fn the_stored_secrets_are_refused_after_every_grant_and_cannot_be_moved_into_one() {
    let confinement = Confinement {
        write: paths(&["/Users/a"]),
        unreadable: paths(&["/Users/a/Library/secrets"]),
        programs: true,
        ..Confinement::default()
    };
    let rules = rules(&confinement);
    let first_denial = rules.iter().position(|rule| rule.starts_with("(deny"));
    assert_eq!(
        rules[first_denial.unwrap()..],
        [
            "(deny file-read* file-map-executable process-exec file-write* file-link file-clone (subpath /Users/a/Library/secrets))",
            "(deny file-write-unlink (literal /Users/a/Library) (literal /Users/a) (literal /Users/a))",
            "(deny file-write-setugid)",
        ]
    );
}

#[test]
fn a_list_of_hosts_opens_only_the_workers_own_proxy() {
    let with = |network, proxy: Option<&str>| {
        let confinement = Confinement {
            network,
            proxy: proxy.map(|address| address.parse().unwrap()),
            ..Confinement::default()
        };
        added(&Confinement::default(), &confinement)
    };
    assert_eq!(
        with(Network::Proxy, Some("127.0.0.1:50123")),
        [
            CERTIFICATE_CHECKS,
            r#"(allow network-outbound (remote tcp "localhost:50123"))"#
        ]
    );
    assert_eq!(with(Network::Proxy, None), [""; 0]);
    assert_eq!(with(Network::None, Some("127.0.0.1:50123")), [""; 0]);
    assert_eq!(
        with(Network::Any, None)[1],
        "(allow network-bind network-inbound network-outbound)"
    );
}

#[test]
fn an_interpreter_can_be_started_but_only_programs_lets_it_fork() {
    let library = Confinement {
        read: paths(&["/bin"]),
        own_folder: Some("/own".into()),
        ..Confinement::default()
    };
    let with_programs = |is_single_process| Confinement {
        programs: true,
        is_single_process,
        ..library.clone()
    };
    assert_eq!(
        added(&library, &with_programs(true)),
        [
            "(allow process-exec (subpath /bin))",
            "(allow system-socket (socket-domain AF_UNIX))",
            "(allow network-bind network-inbound (local unix-socket (subpath /own)))",
            "(allow network-outbound (remote unix-socket (subpath /own)))",
        ]
    );
    assert_eq!(
        added(&with_programs(true), &with_programs(false))[0],
        "(allow process-fork)"
    );
}

#[test]
fn untrusted_code_cannot_lock_its_files() {
    let untrusted = Confinement {
        runs_untrusted_code: true,
        ..Confinement::default()
    };
    assert_eq!(
        added(&Confinement::default(), &untrusted),
        ["(deny file-write-flags file-write-acl)"]
    );
}

proptest! {
    #![proptest_config(zmcp_common::seeded())]

    #[test]
    fn no_path_changes_the_rules(name in r#"x("|\)|\(allow default\)|\\|\n|=|;|é| )*"#) {
        let with = |name: &str| arguments(&Confinement { write: paths(&[&format!("/{name}")]), ..Confinement::default() });
        let (odd, plain) = (with(&name), with("plain"));
        prop_assert_eq!(&odd[..2], &plain[..2]);
        prop_assert_eq!(odd.last().unwrap(), &format!("-DPATH_3=/{name}"));
    }
}
