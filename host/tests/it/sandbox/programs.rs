//! Ordinary programs work inside their own folders, and so do the manual's recipes.

use std::{
    io::{BufRead, BufReader},
    process::Command,
};

use super::*;
use crate::support::{LATEST, assert_mentions, faking, spawn_piped};

const PYTHON_FILES: &str = r#"
import getpass, os, shutil
os.makedirs("tree/inner"); open("tree/inner/a", "w").close()
os.chmod("tree/inner/a", 0o640); os.utime("tree/inner/a", ns=(1, 2_000_000_003))
os.symlink("inner/a", "tree/link")
shutil.copy("tree/inner/a", "single"); shutil.copytree("tree", "other", symlinks=True)
copy = os.stat("other/inner/a")
print(oct(os.stat("single").st_mode), oct(copy.st_mode), copy.st_mtime_ns, getpass.getuser())
"#;

const PYTHON_PROCESSES: &str = r#"
import multiprocessing
from multiprocessing import shared_memory
if __name__ == "__main__":
    for method in "fork", "spawn", "forkserver":
        with multiprocessing.get_context(method).Pool(2) as pool:
            print(sum(pool.map(abs, [-1, -2])))
    with multiprocessing.Manager() as manager:
        print(manager.list([4])[0], multiprocessing.Value("i", 5).value)
    first = shared_memory.SharedMemory(create=True, size=1); first.buf[0] = 6
    second = shared_memory.SharedMemory(first.name); print(second.buf[0]); first.unlink()
"#;

const NODE: &str = r#"node -e '
fs.writeFileSync("n", "copied"); fs.copyFileSync("n", "m");
console.log(fs.readFileSync("m", "utf8"), process.memoryUsage().rss > 1e6, os.cpus().length > 0)'"#;

/// Each case is a command that shows whether the machine has the program, a script and its output.
fn assert_programs_work(mut client: Client, cases: &[(&str, &str, &str)]) {
    for (needs, script, expected) in cases {
        if machine_runs(needs) {
            assert_eq!(
                shell(&mut client, script).as_deref(),
                Ok(*expected),
                "{script}"
            );
        }
    }
}

#[test]
fn ordinary_programs_work_in_exec_and_in_a_plugin_with_programs() {
    require_the_sandbox!();
    let user = Command::new("id").arg("-un").output().unwrap().stdout;
    let python_files = format!(
        "0o100640 0o100640 2000000003 {}",
        String::from_utf8(user).unwrap()
    );
    let cases = [
        (
            "git --version",
            "git init -q repo; cd repo; git config --global user.name A; git config --global user.email a@a.test
             touch a; git add a; git commit -qm first; git clone -q . ../clone; git -C ../clone log --format=%an:%s",
            "A:first\n",
        ),
        (
            "gzip --version && tar --version",
            "mkdir -p d/e; echo text >d/e/f; ln -s e/f d/l; chmod 640 d/e/f; touch -d @1000 d/e/f
             gzip d/e/f; gunzip d/e/f.gz; tar czf d.tgz --owner 1234 d; rm -r d; tar xzf d.tgz
             cp -p d/l g; cp -a d h; stat -c '%a %Y' g h/e/f; ls -l h >/dev/null",
            "640 1000\n640 1000\n",
        ),
        ("true", "printf '#!/bin/sh\\necho ran' >s; chmod +x s; ./s", "ran\n"),
        (
            "gcc --version",
            "printf '#include <stdio.h>\\nint main() { puts(\"compiled\"); }' >c.c; gcc c.c; ./a.out",
            "compiled\n",
        ),
        ("python3 -V", &python(PYTHON_FILES), &python_files),
        ("python3 -V", &python(PYTHON_PROCESSES), "3\n3\n3\n4 5\n6\n"),
        ("python3 -c 'import ensurepip'", "python3 -m venv v; v/bin/pip --version | cut -c1-3", "pip\n"),
        ("node -v", NODE, "copied true true\n"),
        (
            "taskset -V",
            "sleep 60 & renice -n 19 -p $! >/dev/null; taskset -p 1 $! >/dev/null; cut -d' ' -f19 /proc/$!/stat; kill $!",
            "19\n",
        ),
    ];
    for home in both_kinds_of_plugin("") {
        // As on Ubuntu 24.04 and in Docker, none of this may depend on namespaces.
        let mut command = faking(&home, libc::SYS_unshare, libc::EPERM);
        assert_programs_work(Client::start(&mut command, LATEST), &cases);
    }
}

#[test]
fn home_is_private_unless_it_is_granted() {
    require_the_sandbox!();
    for home in both_kinds_of_plugin("") {
        let own = shell(&mut home.serve(), "touch ~/.settings; echo ~").unwrap();
        assert!(
            Path::new(&own).starts_with(home.user.join(".cache/zmcp")),
            "{own}"
        );
    }
    for keys in ["env = ['HOME']", "sandbox = false"] {
        for home in both_kinds_of_plugin(keys) {
            let real = format!("{}\n", home.user.display());
            assert_eq!(shell(&mut home.serve(), "echo ~"), Ok(real));
        }
    }
}

#[test]
fn a_folder_of_the_search_path_counts_only_if_it_is_granted() {
    require_the_sandbox!();
    for (keys, expected) in [("", "system\n"), ("read = ['~/shims']", "shim\n")] {
        for home in both_kinds_of_plugin(keys) {
            let shim = home
                .write("../shims/basename", "#!/bin/sh\necho shim")
                .path("../shims/basename");
            assert!(
                Command::new("chmod")
                    .arg("+x")
                    .arg(shim)
                    .status()
                    .unwrap()
                    .success()
            );
            let path = format!("{}/shims:/usr/bin:/bin", home.user.display());
            let mut client = Client::start(home.command().env("PATH", path), LATEST);
            assert_eq!(
                shell(&mut client, "basename system").as_deref(),
                Ok(expected)
            );
        }
    }
}

#[test]
fn programs_are_found_when_the_server_has_no_search_path() {
    for home in both_kinds_of_plugin("") {
        let mut client = Client::start(home.command().env_remove("PATH"), LATEST);
        assert_eq!(shell(&mut client, "basename /a").as_deref(), Ok("a\n"));
    }
}

#[test]
fn homebrews_programs_run_and_its_services_data_stays_private() {
    require_the_sandbox!();
    let [home, _] = both_kinds_of_plugin("");
    let setup = "mount -t tmpfs none /home && mkdir -p /home/linuxbrew/.linuxbrew && cd /home/linuxbrew/.linuxbrew \
        && mkdir -p bin var Cellar/a/1 && cp /bin/echo Cellar/a/1 && ln -s ../Cellar/a/1/echo bin && touch var/db";
    // The mount would hide a checkout in `/home`.
    let visible = home
        .command_in_namespace(setup)
        .filter(|_| !crate::support::zmcp().starts_with("/home"));
    let Some(mut command) = visible else { return };
    let mut client = Client::start(&mut command, LATEST);
    let brewed = shell(&mut client, "/home/linuxbrew/.linuxbrew/bin/echo brewed");
    assert_eq!(brewed.as_deref(), Ok("brewed\n"));
    let private = shell(&mut client, "cat /home/linuxbrew/.linuxbrew/var/db");
    assert_mentions(&private.unwrap_err(), &["Permission denied"]);
}

/// Returns the keys of the manual's table for this plugin.
fn recipe(plugin: &str) -> &'static str {
    let manual = include_str!("../../../../docs/sandbox-recipes.md");
    let (_, rest) = manual.split_once(&format!("[plugins.{plugin}]\n")).unwrap();
    rest.split_once("```").unwrap().0
}

#[test]
fn the_manuals_recipe_for_git_uses_the_users_config_as_it_changes() {
    require_the_sandbox!();
    if !machine_runs("git --version") {
        return;
    }
    let home = Home::with(&["faulty"]);
    let git = |arguments: &str| {
        let mut command = home.desktop_command("git");
        assert!(
            command
                .current_dir(&home.user)
                .args(arguments.split(' '))
                .status()
                .unwrap()
                .success()
        );
    };
    git("config --global user.email me@example.test");
    git("init -q src/project");
    home.write("../.config/git/ignore", "*.log")
        .write("../src/project/a.log", "");
    let mut client = home.configure(&["[plugins.faulty]", recipe("git")]).serve();
    for name in ["First", "Second"] {
        git(&format!("config --global user.name {name}"));
        let script = format!(
            "cd ~/src/project; touch {name}; git add .; git commit -qm more; git show --format=%an --name-only 2>&1"
        );
        assert_eq!(
            shell(&mut client, &script),
            Ok(format!("{name}\n\n{name}\n"))
        );
    }
    assert_mentions(&home.run(&["check"]).output(), &["No problems"]);
}

#[test]
fn the_manuals_recipe_reads_a_wal_database_whether_or_not_its_owner_has_it_open() {
    require_the_sandbox!();
    if !machine_runs("python3 -c 'import sqlite3'") {
        return;
    }
    let home = Home::with(&["faulty"]);
    let database = home.write("../shop/.keep", "").user.join("shop/shop.db");
    let mut client = home
        .configure(&["[plugins.faulty]\nprograms = true", recipe("shop")])
        .serve();
    let mut query = |sql: &str| {
        let code = format!(
            "import os, sqlite3\npath = {database:?}
options = 'mode=ro' if os.path.exists(path + '-wal') else 'immutable=1'
print(sqlite3.connect(f'file:{{path}}?{{options}}', uri=True, isolation_level=None).execute('{sql}').fetchall())"
        );
        shell(&mut client, &python(&code))
    };
    let owner = "import sqlite3, sys; database = sqlite3.connect(sys.argv[1])
database.executescript('pragma journal_mode = wal; create table if not exists t(n); insert into t values (1)')
print(flush=True); sys.stdin.read(); database.close()";
    for rows in 1..=2 {
        let mut owner = spawn_piped(
            home.desktop_command("python3")
                .args(["-c", owner])
                .arg(&database),
        );
        BufReader::new(owner.stdout.take().unwrap())
            .read_line(&mut String::new())
            .unwrap();
        let expected = Ok(format!("[({rows},)]\n"));
        // The newest row is only in the write-ahead log until the owner closes the database.
        assert_eq!(query("select count(*) from t"), expected);
        assert_mentions(&query("delete from t").unwrap_err(), &["readonly"]);
        assert!(owner.wait().unwrap().success());
        assert_eq!(query("select count(*) from t"), expected);
    }
}
