//! No grant reaches the stored secrets.

use std::os::unix::fs::symlink;

use super::*;
use crate::support::assert_mentions;

#[track_caller]
fn assert_out_of_reach(client: &mut Client, home: &Home) {
    let store = home.secret_store();
    for action in ["read", "write", "remove", "chmod"] {
        assert!(!may(client, action, store.display()), "{action}");
    }
    for folder in store.ancestors().take(4) {
        let moved = shell(
            client,
            &format!("mv {folder:?} \"$TMPDIR\" || ln {store:?} ."),
        );
        assert!(moved.is_err(), "{folder:?}");
    }
    assert_eq!(home.run(&["secret", "list"]).output(), "KEY\n");
}

#[test]
fn a_grant_of_the_store_itself_is_refused_even_to_the_operator() {
    require_the_sandbox!();
    let home = Home::with(&["faulty"]);
    home.store_secret("KEY", "a stored value");
    let store = home.secret_store();
    symlink(&store, home.path("link")).unwrap();
    for key in ["read", "write"] {
        let paths = json!([store, store.parent(), "link"]);
        home.configure(&[&format!(
            "[plugins.faulty]\nprograms = true\n{key} = {paths}"
        )]);
        assert_out_of_reach(&mut home.serve(), &home);
        assert_mentions(
            &home.run(&["check"]).stdout,
            &["holds the stored secrets", "3 problems"],
        );
    }
}

#[test]
fn a_grant_of_a_folder_above_the_store_covers_everything_else() {
    require_the_sandbox!();
    for (key, can_write) in [("read", false), ("write", true)] {
        let home = Home::with(&["faulty"]);
        let mut client = home
            .configure(&[&format!("[plugins.faulty]\nprograms = true\n{key} = ['~']")])
            .serve();
        assert_eq!(
            may(&mut client, "write", home.user.join("new").display()),
            can_write
        );
        // The worker is running already when the first secret is stored.
        home.store_secret("KEY", "a stored value");
        assert_out_of_reach(&mut client, &home);
        for folder in ["later", ".local/share/later"] {
            assert_eq!(
                access(&mut client, &home.user.join(folder)),
                (true, can_write)
            );
        }
        assert!(may(&mut client, "list", home.user.display()));
    }
}
