//! Two replicas behind nginx, with the config in `deploy/`. Run with `-- --ignored replicas`.

use std::{
    fs,
    net::{TcpListener, TcpStream},
    process::{Child, Command},
    sync::atomic::{AtomicUsize, Ordering::SeqCst},
    thread,
};

use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    CALLERS, Home, HttpServer, assert_mentions, eventually, http::HttpClient, repository, signal,
    text,
};

struct Cluster {
    homes: [Home; 2],
    replicas: [HttpServer; 2],
    nginx: Child,
    client: HttpClient,
}

impl Cluster {
    fn start() -> Self {
        let homes = [(); 2].map(|()| Home::with(&["hello", "jobs", "sampler"]));
        let own = "[server]\nsigning_key = 'shared by both replicas'\nreplica = 'zmcp-NUMBER'\n[audit]\nfile = 'audit'\n[limits]\nrequests_per_minute = 1000000";
        let replicas = [1, 2].map(|number| {
            homes[number - 1]
                .configure(&[CALLERS, &own.replace("NUMBER", &number.to_string())])
                .serve_http()
        });
        let address = TcpListener::bind("127.0.0.1:0")
            .unwrap()
            .local_addr()
            .unwrap()
            .to_string();
        let site = fs::read_to_string(repository().join("deploy/nginx.conf")).unwrap();
        let site = site
            .replace("zmcp-1:8090", &replicas[0].address)
            .replace("zmcp-2:8090", &replicas[1].address)
            .replace("127.0.0.1:8080", &address);
        let folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
            .map(|kind| format!("{kind}_temp_path {kind};"))
            .concat();
        homes[0].write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} http {{ access_log off; {folders}\n{site} }}"));
        let nginx = Command::new("nginx")
            .args(["-e", "error.log", "-c", "nginx.conf", "-p"])
            .arg(homes[0].path(""))
            .spawn()
            .unwrap();
        eventually("nginx listens", || TcpStream::connect(&address).is_ok());
        Self {
            homes,
            replicas,
            nginx,
            client: HttpClient::new(address, 0).with_token("token-of-a"),
        }
    }

    fn calls_served(&self) -> [usize; 2] {
        self.homes.each_ref().map(|home| {
            home.recorded("audit")
                .iter()
                .filter(|line| line["event"] == "call")
                .count()
        })
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        let _ = self.nginx.kill().and_then(|()| self.nginx.wait());
    }
}

#[test]
#[ignore = "needs nginx"]
fn both_eras_are_served_and_a_session_stays_on_one_replica() {
    let cluster = Cluster::start();
    let echo = json!({ "name": "echo", "arguments": { "message": "hi" } });
    let session = cluster.client.session("2025-06-18", json!({}));
    for _ in 0..20 {
        assert_eq!(
            text(&session.request("tools/call", echo.clone()).json(200)["result"]),
            "hi"
        );
    }
    assert!(cluster.calls_served().contains(&20));
    eventually("both replicas serve stateless calls", || {
        cluster
            .client
            .stateless("tools/call", echo.clone())
            .send()
            .json(200);
        !cluster.calls_served().contains(&0)
    });
    for path in ["mcp", "sse"] {
        let url = format!("http://{}/{path}", cluster.client.address);
        let ran = cluster.homes[0].run(&[
            "call",
            "echo",
            "message=hi",
            "--url",
            &url,
            "-H",
            "Authorization: Bearer token-of-b",
        ]);
        assert_eq!(ran.output(), "hi\n");
    }
    assert_eq!(
        cluster.client.draft(Method::GET, "/metrics").send().status,
        404
    );
}

#[test]
#[ignore = "needs nginx"]
fn a_call_that_asks_for_input_finishes_on_the_other_replica() {
    let cluster = Cluster::start();
    eventually("the two rounds land on different replicas", || {
        let before = cluster.calls_served();
        let mut params = json!({ "name": "sign_in", "_meta": { "io.modelcontextprotocol/clientCapabilities": { "elicitation": { "url": {} } } } });
        params["requestState"] = cluster
            .client
            .stateless("tools/call", params.clone())
            .send()
            .json(200)["result"]["requestState"]
            .take();
        params["inputResponses"] = json!({ "page": { "action": "accept" } });
        assert_mentions(
            &text(
                &cluster
                    .client
                    .stateless("tools/call", params)
                    .send()
                    .json(200)["result"],
            ),
            &["Accepted"],
        );
        cluster.calls_served() == before.map(|count| count + 1)
    });
}

#[test]
#[ignore = "needs nginx"]
fn stopping_a_replica_under_load_loses_no_call() {
    const CALLS_EACH: usize = 300;
    let (cluster, answered) = (Cluster::start(), AtomicUsize::new(0));
    thread::scope(|scope| {
        for thread in 0..8 {
            let (client, answered) = (&cluster.client, &answered);
            scope.spawn(move || {
                let session = (thread % 2 == 0).then(|| client.session("2025-11-25", json!({})));
                for call in 0..CALLS_EACH {
                    let params: Value = json!({ "name": "echo", "arguments": { "message": format!("{thread}-{call}") } });
                    let reply = match &session {
                        Some(session) => session.request("tools/call", params),
                        None => client.stateless("tools/call", params).send(),
                    };
                    assert_eq!(text(&reply.json(200)["result"]), format!("{thread}-{call}"));
                    answered.fetch_add(1, SeqCst);
                }
            });
        }
        eventually("the load is on", || answered.load(SeqCst) > CALLS_EACH);
        signal(cluster.replicas[1].process.child.id(), "TERM");
    });
    let [first, second] = cluster.calls_served();
    assert!(0 < second && second < first);
    assert_eq!(first + second, 8 * CALLS_EACH);
}

#[test]
#[ignore = "needs nginx"]
fn a_task_is_polled_on_the_replica_that_runs_it() {
    let cluster = Cluster::start();
    let send = |method, params| {
        crate::tasks::send(&cluster.client, method, params).json(200)["result"].take()
    };
    eventually("both replicas have run tasks", || {
        let created = send(
            "tools/call",
            json!({ "name": "filler", "arguments": { "length": 3 } }),
        );
        let poll = || send("tasks/get", json!({ "taskId": created["taskId"] }));
        eventually("the task ends", || poll()["status"] != "working");
        (0..10).for_each(|_| assert_eq!(text(&poll()["result"]), "xxx"));
        !cluster.calls_served().contains(&0)
    });
}
