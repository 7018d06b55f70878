//! Through the test kit, which has no sandbox. The host's tests cover that.

use zmcp_plugin_api::{TestPlugin, Value, json};

fn shell(code: &str) -> Result<Value, String> {
    TestPlugin::load()
        .with_settings(json!({ "timeout_seconds": 2 }))
        .call("run_code", json!({ "language": "shell", "code": code }))
}

#[test]
fn it_gives_both_streams_and_the_status_from_an_empty_folder() {
    assert_eq!(
        shell("ls -A\r\ncat; echo café; echo oops >&2; exit 3"),
        Ok(json!({ "stdout": "café\n", "stderr": "oops\n", "exit_status": 3 }))
    );
    assert_eq!(shell("kill -9 $$").unwrap()["exit_status"], 137);
}

#[test]
fn long_output_keeps_its_ends_and_says_so() {
    let flood = TestPlugin::load().call(
        "run_code",
        json!({ "language": "shell", "code": "exec yes" }),
    );
    assert!(flood.unwrap_err().contains("more than 64 MiB"));
    let stdout = shell("seq 100000").unwrap()["stdout"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(
        stdout.starts_with("1\n2\n")
            && stdout.ends_with("\n100000\n")
            && stdout.contains("580895 more bytes")
            && stdout.len() < 8200
    );
}

#[test]
fn code_that_runs_on_is_ended_with_what_it_printed() {
    let error = shell("echo begun; exec sleep 600").unwrap_err();
    assert!(
        error.contains("timed out after 2s") && error.contains("begun"),
        "{error}"
    );
}
