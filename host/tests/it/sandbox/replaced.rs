//! A granted path keeps working after it is replaced.

use super::*;
use crate::support::{LATEST, assert_mentions};

fn read(client: &mut Client, path: &Path) -> String {
    client.text("attempt", json!({ "action": "read", "target": path }))
}

#[test]
fn a_file_that_is_saved_by_a_rename_can_be_used_at_the_next_call() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let [readable, writable] = ["notes.txt", "log.txt"].map(|name| home.write(name, "").path(name));
    let mut client = home
        .configure(&["[plugins.faulty]\nread = ['notes.txt']\nwrite = ['log.txt']"])
        .serve();
    for version in ["1", "2", "3"] {
        home.replace(readable.clone(), version);
        assert_eq!(read(&mut client, &readable), version);
        home.replace(writable.clone(), version);
        assert!(may(&mut client, "write", writable.display()));
    }
    assert_mentions(
        &client.finish(),
        &["restarted, because a granted path has changed"],
    );
}

#[test]
fn a_folder_that_is_restored_from_a_backup_is_granted_and_the_old_one_is_not() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = home
        .configure(&["plugins.faulty.write = ['above/work']"])
        .serve();
    let (work, data, old) = (
        home.path("above/work"),
        home.data("faulty"),
        home.path("old"),
    );
    for (moved, granted) in [(&work, &work), (&home.path("above"), &work), (&data, &data)] {
        assert_eq!(access(&mut client, granted), (true, true));
        fs::rename(moved, &old).unwrap();
        assert_eq!(access(&mut client, granted), (true, true));
        assert_eq!(access(&mut client, &old), (false, false));
        fs::remove_dir_all(&old).unwrap();
    }
}

#[test]
fn a_folder_that_is_moved_away_for_a_moment_is_not_created_anew() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = home.configure(&["plugins.faulty.write = ['work']"]).serve();
    let (work, away) = (home.path("work"), home.path("away"));
    client.status();
    fs::rename(&work, &away).unwrap();
    client.status();
    // `mv` would put the folder inside a new one.
    assert!(!work.exists());
    fs::rename(&away, &work).unwrap();
    assert_eq!(access(&mut client, &work), (true, true));
}

#[test]
fn calls_that_arrive_together_after_a_replacement_each_run_once() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = home
        .write("a", "")
        .configure(&["plugins.faulty.read = ['a']"])
        .serve();
    let old_worker = client.worker();
    home.replace(home.path("a"), "");
    (0..20).for_each(|_| _ = client.send_call("status", json!({})));
    let mut counts: Vec<u64> = (0..20)
        .map(|_| {
            let status: serde_json::Value = crate::support::text(&client.receive()["result"])
                .parse()
                .unwrap();
            assert_ne!(status["pid"], old_worker);
            status["calls"].as_u64().unwrap()
        })
        .collect();
    counts.sort();
    assert_eq!(counts, Vec::from_iter(1..=20));
}

#[test]
fn the_worker_keeps_its_state_through_changes_that_its_rules_already_cover() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    home.write("work/a", "").write("b", "");
    let mut client = home
        .configure(&["[plugins.faulty]\nwrite = ['work']\nread = ['work/a', 'b']"])
        .serve();
    let worker = client.worker();
    home.replace(home.path("work/a"), "replaced");
    home.write("b", "written in place").write("work/new", "");
    assert_eq!(read(&mut client, &home.path("work/a")), "replaced");
    assert_eq!(client.worker(), worker);
}

#[test]
#[cfg(target_os = "linux")]
fn the_resolvers_config_can_be_read_after_each_network_change() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    home.configure(&["plugins.faulty.network = true"]);
    let [etc, run] = ["etc", "run"].map(|name| home.path(name));
    let managed = "run/systemd/resolve/stub-resolv.conf";
    home.write(managed, "").write("etc/.keep", "");
    std::os::unix::fs::symlink(format!("/{managed}"), etc.join("resolv.conf")).unwrap();
    let setup = format!("mount --bind {run:?} /run && mount --bind {etc:?} /etc");
    let Some(mut command) = home.command_in_namespace(&setup) else {
        return;
    };
    let mut client = Client::start(&mut command, LATEST);
    let worker = client.worker();
    home.replace(home.path(managed), "by systemd-resolved");
    assert_eq!(
        read(&mut client, "/etc/resolv.conf".as_ref()),
        "by systemd-resolved"
    );
    assert_eq!(client.worker(), worker);
    home.replace(etc.join("resolv.conf"), "by a VPN");
    assert_eq!(read(&mut client, "/etc/resolv.conf".as_ref()), "by a VPN");
}

/// `/proc` forgets an inode that nobody holds, as a Windows drive does under WSL 2.
#[test]
#[cfg(target_os = "linux")]
fn a_granted_path_is_held_open_only_where_its_grant_would_lapse() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    let mut client = home.serve();
    let descriptors = fs::read_dir(format!("/proc/{}/fd", client.worker())).unwrap();
    let held: Vec<_> = descriptors
        .flatten()
        .flat_map(|entry| entry.path().read_link())
        .collect();
    assert!(
        held.contains(&"/proc/cpuinfo".into()) && !held.contains(&home.path("resources")),
        "{held:?}"
    );
}
