//! From the ResourceManager to history, when all is well and when it is not.

use std::fs;
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId};
use creel_proto as proto;
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::hadoop::{java, succeed};
use crate::site::{Master, PUBLISHING, Site, await_lines, eventually, shell, signal, size};

const GPU: &str = "nvidia.com/gpu";
const HISTORY: usize = 2;

async fn past(site: &Site, path: &str) -> Value {
    Site::json(&site.history, &format!("/ws/v1/applicationhistory/apps/{path}")).await
}

/// Once that many have ended.
async fn ended_containers(site: &Site, id: ApplicationId, count: usize) -> Vec<Value> {
    let path = format!("{id}/appattempts/{}/containers", id.attempt(1));
    let have_ended = |all: &Vec<Value>| {
        all.len() == count && all.iter().all(|own| own["containerState"] == "COMPLETE")
    };
    eventually("ended containers", async || {
        past(site, &path).await["container"].as_array().cloned().filter(have_ended)
    })
    .await
}

/// Checks that usage is the sum of these containers, each once.
async fn assert_counted_once(site: &Site, containers: &[Value]) {
    let millis: f64 = containers.iter().map(|own| own["elapsedTime"].as_f64().unwrap()).sum();
    let usage = Site::json(&site.history, "/api/v1/usage").await;
    let hours = usage["rows"][0]["resources"]["vcores"]["allocated"].as_f64().unwrap();
    assert!((hours * 3_600_000.0 - millis).abs() < 0.01, "{millis} ms, and {usage}");
    assert_eq!(usage["rows"][0]["name"], "alice");
}

async fn metric(site: &Site, name: &str) -> f64 {
    let text = Site::fetch(&site.web, "/metrics").await.1;
    text.lines().find_map(|line| line.strip_prefix(name)?.trim().parse().ok()).unwrap()
}

async fn start_with_gpu(master: &mut Master, command: &str) -> ContainerId {
    let container = master.obtain(size(256, &[(GPU, 1)])).await;
    master.start(container.container_token, shell(command)).await.unwrap();
    container.id.unwrap().try_into().unwrap()
}

async fn kill(site: &Site, id: ApplicationId) {
    let request =
        proto::KillApplicationRequest { application_id: Some(id.into()), ..Default::default() };
    site.client().call(proto::ForceKillApplication, &request).await.unwrap();
    eventually("end", async || {
        (past(site, &id.to_string()).await["appState"] == "KILLED").then_some(())
    })
    .await;
}

#[tokio::test]
async fn history_equals_the_last_live_report_though_a_resource_is_removed() {
    let mut site = Site::with_history(&[]).await;
    let mut master = site.master("").await;
    let container = start_with_gpu(&mut master, "sleep 1.2; exit 3").await;
    master.next_exit().await;
    kill(&site, master.id).await;
    let live = site.rest(&format!("apps/{}", master.id)).await["app"].take();

    let settings = fs::read_to_string(site.path("yarn-site.xml")).unwrap();
    site.write("yarn-site.xml", settings.replace(GPU, "fpga"));
    site.restart_manager(site.daemon("resourcemanager")).await;
    site.crash(HISTORY, "timelineserver");
    site.await_history().await;

    let report = past(&site, &master.id.to_string()).await;
    assert!(
        report["aggregateResourceAllocation"].as_str().unwrap().contains(&format!("{GPU}-seconds"))
    );
    for field in ["resourceSecondsMap", "finishedTime", "startedTime", "queue", "user"] {
        assert_eq!(sorted(&report[field]), sorted(&live[field]), "{field}");
    }
    let containers = ended_containers(&site, master.id, 1).await;
    assert_eq!(containers[0]["allocatedResources"], json!({"memory-mb": 256, "vcores": 1, GPU: 1}));
    assert_eq!(containers[0]["containerExitStatus"], 3);
    let raw =
        Site::json(&site.history, &format!("/ws/v1/timeline/YARN_CONTAINER/{container}")).await;
    assert_eq!(raw["otherinfo"]["YARN_CONTAINER_ALLOCATED_RESOURCES"][GPU], 1);

    // This ResourceManager has forgotten it, so Hadoop's client turns to history's RPC port.
    let mut status = java(&site.path(""), "yarn.client.cli.ApplicationCLI");
    let printed = succeed(status.args(["container", "-status", &container.to_string()]));
    assert!(printed.contains("State : COMPLETE"), "{printed}");
}

/// A map's entries come in any order.
fn sorted(value: &Value) -> Vec<String> {
    let items = value["entry"].as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    let mut texts: Vec<_> = items.iter().map(Value::to_string).collect();
    texts.sort();
    texts
}

#[tokio::test]
async fn jobs_go_on_while_the_server_is_down_or_stalled_and_records_arrive_once() {
    let mut site = Site::up(&PUBLISHING).await;
    let mut master = site.master("").await;
    for _ in 0..5 {
        master.run(shell("true")).await;
    }
    assert!(metric(&site, "creel_history_outbox_records").await > 0.0);
    site.start_history().await;
    ended_containers(&site, master.id, 5).await;

    // A frozen server has taken a request, which is sent again after its crash.
    signal(&site.daemons[HISTORY], Signal::STOP);
    for _ in 0..5 {
        master.run(shell("true")).await;
    }
    site.crash(HISTORY, "timelineserver");
    let containers = ended_containers(&site, master.id, 10).await;
    assert_counted_once(&site, &containers).await;
    eventually("empty outbox", async || {
        (metric(&site, "creel_history_outbox_records").await < 1.0).then_some(())
    })
    .await;
}

#[tokio::test]
async fn a_masters_entities_wait_in_the_outbox_for_a_server_that_is_down() {
    let mut site =
        Site::up(&[&PUBLISHING[..], &[("yarn.timeline-service.versions", "1.0f,2.0f")]].concat())
            .await;
    let mut master = site.master("").await;
    let collector =
        master.allocate(proto::AllocateRequest::default()).await.unwrap().collector_info.unwrap();
    let batch =
        json!({"entities": [{"type": "TASK", "identifier": {"id": "t"}, "createdtime": 1}]});
    let path = format!("/ws/v2/timeline/entities?appid={}&user.name=alice", master.id);
    assert_eq!(
        Site::write_to(collector.collector_addr(), "PUT", &path, &batch.to_string()).await.0,
        200
    );

    site.crash(0, "resourcemanager");
    site.start_history().await;
    let path = format!("/ws/v2/timeline/apps/{}/entities/TASK/t", master.id);
    eventually("entity", async || (Site::fetch(&site.history, &path).await.0 == 200).then_some(()))
        .await;
}

#[tokio::test]
async fn a_crash_of_the_manager_loses_no_usage_and_doubles_none() {
    let mut site =
        Site::up(&[&PUBLISHING[..], &[("yarn.resourcemanager.recovery.enabled", "true")]].concat())
            .await;
    let mut master = site.master("").await;
    for _ in 0..3 {
        master.run(shell("sleep 0.1")).await;
    }
    let (gate, done) = (site.path("gate"), site.path("done"));
    let command = format!(
        "until [ -e {} ]; do sleep 0.05; done; echo > {}; exit 5",
        gate.display(),
        done.display()
    );
    start_with_gpu(&mut master, &command).await;
    master.run(shell("true")).await;

    // One ends while there is no ResourceManager, and nothing has been published yet.
    site.daemons[0].kill().unwrap();
    site.write("gate", "");
    await_lines(&done, 1).await;
    tokio::time::sleep(Duration::from_millis(300)).await;
    site.crash(0, "resourcemanager");
    site.await_node().await;
    site.crash(0, "resourcemanager");
    site.await_node().await;

    site.start_history().await;
    let containers = ended_containers(&site, master.id, 5).await;
    let statuses: Value = containers.iter().map(|own| own["containerExitStatus"].clone()).collect();
    assert_eq!(statuses, json!([0, 5, 0, 0, 0]));
    assert_counted_once(&site, &containers).await;
}

#[tokio::test]
async fn a_full_outbox_drops_the_oldest_and_counts_them() {
    let mut site =
        Site::configure(&[&PUBLISHING[..], &[("creel.history.outbox-mb", "1")]].concat());
    site.start(site.daemon("resourcemanager"));
    site.await_manager().await;
    let mut ids = Vec::new();
    let dropped = r#"creel_history_records_total{outcome="dropped"}"#;
    while ids.len() < 10 || metric(&site, dropped).await < 20.0 {
        let context = proto::ApplicationSubmissionContext {
            application_name: Some("n".repeat(1000)),
            unmanaged_am: Some(true),
            am_container_spec: Some(proto::ContainerLaunchContext::default()),
            ..Default::default()
        };
        ids.push(site.submit(context).await.unwrap().to_string());
    }
    assert!(metric(&site, "creel_history_outbox_bytes").await <= 1_048_576.0);

    site.start_history().await;
    let is_known = async |id: &String| past(&site, id).await["appId"] == **id;
    eventually("the newest", async || is_known(ids.last().unwrap()).await.then_some(())).await;
    assert!(!is_known(&ids[3]).await);
    assert!(
        fs::read_to_string(site.path("daemons.log")).unwrap().contains("creel.history.outbox-mb")
    );
}
