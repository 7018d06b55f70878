//! These tests use the test kit, which has no sandbox. The host's tests cover the sandbox.

use zmcp_plugin_api::{TestPlugin, Value, json};

fn shell(code: &str) -> Result<Value, String> {
    TestPlugin::load()
        .with_settings(json!({ "timeout_seconds": 2 }))
        .call("run_code", json!({ "language": "shell", "code": code }))
}

#[test]
fn code_runs_in_an_empty_folder_and_returns_both_streams_and_the_exit_status() {
    assert_eq!(
        shell("ls -A\r\ncat; echo café; echo oops >&2; exit 3"),
        Ok(json!({ "stdout": "café\n", "stderr": "oops\n", "exit_status": 3 }))
    );
    assert_eq!(shell("kill -9 $$").unwrap()["exit_status"], 137);
}

#[test]
fn long_output_keeps_its_head_and_tail_and_reports_the_omitted_bytes() {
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
fn code_that_times_out_is_killed_and_its_output_is_returned() {
    let error = shell("echo begun; exec sleep 600").unwrap_err();
    assert!(
        error.contains("timed out after 2s") && error.contains("begun"),
        "{error}"
    );
}
