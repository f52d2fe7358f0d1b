//! Restarts of the ResourceManager and of nodes, and copies of the state.

use std::fs;
use std::process::{Command, Stdio};
use std::time::Duration;

use creel_model::{ApplicationId, ContainerId, ExitStatus};
use creel_proto as proto;
use creel_store::{Change, Store};
use rustix::process::{Pid, Resource, Rlimit, Signal, prlimit};

use crate::hadoop::succeed;
use crate::site::{Site, await_lines, eventually, is_alive, shell, signal, size};
use crate::zookeeper::{STORE_CLASS, ZooKeeper};

const GPU: &str = "nvidia.com/gpu";
const RECOVERY: [(&str, &str); 3] = [
    ("yarn.resourcemanager.recovery.enabled", "true"),
    ("yarn.nodemanager.recovery.enabled", "true"),
    ("yarn.nodemanager.recovery.supervised", "${env.IS_SUPERVISED:-false}"),
];

pub(crate) fn unmanaged() -> proto::ApplicationSubmissionContext {
    proto::ApplicationSubmissionContext {
        unmanaged_am: Some(true),
        am_container_spec: Some(proto::ContainerLaunchContext::default()),
        ..Default::default()
    }
}

/// Submits from three clients, and ends a daemon with SIGKILL meanwhile. Returns what was acknowledged.
pub(crate) async fn submit_until_it_fails(site: &mut Site, daemon: usize) -> Vec<ApplicationId> {
    let first = site.submit(unmanaged()).await.unwrap();
    let submit = async || {
        let mut acknowledged = Vec::new();
        while let Ok(id) = site.submit(unmanaged()).await {
            acknowledged.push(id);
        }
        acknowledged
    };
    let crash = async {
        tokio::time::sleep(Duration::from_millis(first.cluster.unsigned_abs() % 30)).await;
        signal(&site.daemons[daemon], Signal::KILL);
    };
    let (one, two, three, ()) = tokio::join!(submit(), submit(), submit(), crash);
    [vec![first], one, two, three].concat()
}

pub(crate) async fn assert_all_known(site: &Site, ids: &[ApplicationId]) {
    let listed = site.rest("apps?states=ACCEPTED").await.to_string();
    assert_eq!(ids.iter().find(|id| !listed.contains(&format!("\"{id}\""))), None);
}

pub(crate) async fn await_running(site: &Site, id: ContainerId) {
    let path = format!("apps/{}/appattempts/{}/containers/{id}", id.application(), id.attempt);
    eventually("container", async || {
        site.rest(&path).await.to_string().contains("RUNNING").then_some(())
    })
    .await;
}

/// It notes its pid, and ends with the status that is written to `gate`.
fn gated(site: &Site, gate: &str) -> String {
    let [pids, file] = ["pids", gate].map(|name| site.path(name).display().to_string());
    let script = format!(
        "echo $$ >> {pids}; while [ -e {pids} ] && [ ! -s {file} ]; do sleep 0.05; done; exit $(cat {file})"
    );
    format!(". {}", site.write(&format!("{gate}.sh"), script).display())
}

#[tokio::test]
async fn a_hundred_crashes_lose_no_submission() {
    let mut site = Site::configure(&RECOVERY);
    site.start(site.daemon("resourcemanager"));
    let mut acknowledged = Vec::new();
    for _ in 0..100 {
        site.await_manager().await;
        acknowledged.extend(submit_until_it_fails(&mut site, 0).await);
        site.crash(0, "resourcemanager");
    }
    site.await_manager().await;
    assert_all_known(&site, &acknowledged).await;
}

#[tokio::test]
async fn a_job_outlives_crashes_of_both_daemons() {
    let mut site = Site::up(&RECOVERY).await;
    let script = format!("echo before; trap 'echo after' EXIT; {}", gated(&site, "gate"));
    let mut run = site.daemon("run");
    run.args(["-n", "3", "--resource", &format!("{GPU}=1"), "--", "sh", "-c", &script]);
    let run = run.stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    await_lines(&site.path("pids"), 2).await;
    for (index, role) in [(0, "resourcemanager"), (1, "nodemanager"), (0, "resourcemanager")] {
        site.crash(index, role);
        site.await_node().await;
    }
    // Its GPUs are still taken, so the third waits.
    let counts = async || {
        let metrics = site.rest("metrics").await["clusterMetrics"].take();
        (metrics["containersAllocated"] == 2 && metrics["containersPending"] == 1).then_some(())
    };
    eventually("the same containers", counts).await;

    site.write("gate", "7");
    let output = run.wait_with_output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    assert_eq!(
        (printed.matches("before").count(), printed.matches("after").count(), output.status.code()),
        (3, 3, Some(7))
    );
    await_lines(&site.path("pids"), 3).await;
}

#[tokio::test]
async fn a_node_keeps_containers_statuses_and_tokens() {
    let mut site = Site::up(&RECOVERY).await;
    let mut master = site.master("").await;
    let mut containers = Vec::new();
    for (count, gate) in (1..).zip(["first", "never"]) {
        let container = master.obtain(size(128, &[])).await;
        master.start(container.container_token.clone(), shell(&gated(&site, gate))).await.unwrap();
        await_lines(&site.path("pids"), count).await;
        containers.push(container);
    }
    let (pids, unstarted) =
        (await_lines(&site.path("pids"), 2).await, master.obtain(size(128, &[])).await);

    site.daemons[1].kill().unwrap();
    site.write("first", "42");
    eventually("exit", async || (!is_alive(&pids[0])).then_some(())).await;
    let mut supervised = site.daemon("nodemanager");
    supervised.env("IS_SUPERVISED", "true");
    site.replace(1, supervised);
    assert_eq!(master.next_exit().await.status, ExitStatus(42));
    master.start(unstarted.container_token, shell("exit 3")).await.unwrap();
    assert_eq!(master.next_exit().await.status, ExitStatus(3));

    signal(&site.daemons[1], Signal::TERM);
    assert!(site.daemons[1].wait().unwrap().success() && is_alive(&pids[1]));
    site.crash(1, "nodemanager");
    let stop =
        proto::StopContainersRequest { container_id: containers[1].id.into_iter().collect() };
    eventually("stop", async || master.node().call(proto::StopContainers, &stop).await.ok()).await;
    assert_eq!(master.next_exit().await.status, ExitStatus::KILLED_BY_MASTER);
    assert!(!is_alive(&pids[1]));
    let again = master.start(containers[0].container_token.clone(), shell("true")).await;
    assert!(again.unwrap_err().message.contains("has run on this node already"));
}

/// A limit on the size of files fails every write, as a full disk does, and can be lifted again.
#[tokio::test]
async fn a_full_disk_refuses_submissions_and_keeps_running_jobs() {
    let mut site = Site::configure(&RECOVERY);
    let (mut manager, plain) = (Command::new("sh"), site.daemon("resourcemanager"));
    manager
        .args(["-c", r#"trap '' XFSZ; exec "$@""#, "sh"])
        .arg(plain.get_program())
        .args(plain.get_args());
    site.start(manager);
    site.start(site.daemon("nodemanager"));
    site.await_node().await;
    let mut master = site.master("").await;
    let limit = |current| {
        prlimit(
            Some(Pid::from_child(&site.daemons[0])),
            Resource::Fsize,
            Rlimit { current, maximum: None },
        )
        .unwrap()
    };

    limit(Some(0));
    assert!(
        site.submit(unmanaged()).await.unwrap_err().to_string().contains("could not be stored")
    );
    assert_eq!(master.run(shell("exit 4")).await.status, ExitStatus(4));
    limit(None);
    let id = site.submit(unmanaged()).await.unwrap();
    site.crash(0, "resourcemanager");
    site.await_manager().await;
    assert_all_known(&site, &[master.id, id]).await;
    assert_eq!(site.rest("apps").await["apps"]["app"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn a_damaged_record_stops_the_start_until_it_is_set_aside() {
    let mut site = Site::up(&RECOVERY).await;
    let (sound, damaged) = (site.master("").await.id, site.master("").await.id);
    let refusal = |site: &Site, words: &[&str]| {
        let output = site.daemon(words[0]).args(&words[1..]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        String::from_utf8(output.stderr).unwrap()
    };
    let path = format!("RMAppRoot/{damaged}/{}", damaged.attempt(1));
    assert!(refusal(&site, &["state", "set-aside", &path]).contains("another daemon"));
    site.daemons[0].kill().unwrap();
    site.daemons[0].wait().unwrap();
    let damage = [&path, "a b"]
        .map(|path| Change::Put { path: path.to_owned(), record: b"\xff\xff".to_vec() });
    Store::open(&site.path("creel/resourcemanager.db")).unwrap().commit(&damage).unwrap();

    let (advice, copy) = (format!("creel state set-aside {path} 'a b'"), site.path("copy.db"));
    assert!(refusal(&site, &["resourcemanager"]).contains(&advice));
    assert!(refusal(&site, &["state", "export", copy.to_str().unwrap()]).contains(&advice));
    assert!(refusal(&site, &["state", "import", copy.to_str().unwrap()]).contains(&path));
    succeed(site.daemon("state").args(["set-aside", &path, "a b"]));
    site.crash(0, "resourcemanager");
    site.await_manager().await;
    assert_all_known(&site, &[sound]).await;
    assert_eq!(Site::fetch(&site.web, &format!("/ws/v1/cluster/apps/{damaged}")).await.0, 404);
}

#[tokio::test]
async fn an_old_copy_mends_an_interrupted_import_and_revives_nothing_that_has_ended() {
    let mut site = Site::up(&RECOVERY).await;
    let (live, killed) = (site.master("").await.id, site.master("").await.id);
    let (copy, state) = (site.path("copy.db"), format!("apps/{killed}/state?user.name=alice"));
    succeed(site.daemon("state").arg("export").arg(&copy));
    site.change("PUT", &state, r#"{"state": "KILLED"}"#).await;
    eventually("kill", async || (site.rest(&state).await["state"] == "KILLED").then_some(())).await;
    site.daemons[0].kill().unwrap();
    site.daemons[0].wait().unwrap();
    let marker = Change::Put { path: "CreelRoot/Importing".to_owned(), record: Vec::new() };
    Store::open(&site.path("creel/resourcemanager.db")).unwrap().commit([&marker]).unwrap();
    let refusal = site.daemon("resourcemanager").output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains("an import was interrupted"));

    let printed = succeed(site.daemon("state").args(["import", "--replace"]).arg(&copy));
    assert!(
        printed.starts_with("Imported 2 applications.\nOf these, 1 had not ended."),
        "{printed}"
    );
    site.crash(0, "resourcemanager");
    site.await_manager().await;
    assert_all_known(&site, &[live]).await;
    assert_eq!(site.rest(&state).await["state"], "KILLED");
}

#[tokio::test]
async fn a_record_that_zookeeper_cannot_hold_stops_an_import_before_its_first_write() {
    let zookeeper = ZooKeeper::new().await;
    let (source, target) = (Site::up(&RECOVERY).await, Site::configure(&zookeeper.settings()));
    source.submit(unmanaged()).await.unwrap();
    let large = proto::ApplicationSubmissionContext {
        am_container_spec: Some(shell(&"x".repeat(1_100_000))),
        ..unmanaged()
    };
    let (large, copy) = (source.submit(large).await.unwrap(), source.path("copy.db"));
    succeed(source.daemon("state").arg("export").arg(&copy));

    let refusal = target.daemon("state").arg("import").arg(&copy).output().unwrap().stderr;
    assert!(String::from_utf8_lossy(&refusal).contains(&format!("{large} does not fit")));
    let printed = succeed(target.daemon("state").arg("export").arg(target.path("copy.db")));
    assert_eq!(printed, "Exported 0 applications.\n");
}

#[tokio::test]
async fn a_running_job_moves_from_sqlite_to_zookeeper_and_back() {
    let zookeeper = ZooKeeper::new().await;
    let choice = [
        ("hadoop.zk.address", &*zookeeper.address),
        ("yarn.resourcemanager.store.class", "${env.STORE:-any}"),
    ];
    let mut site = Site::up(&[&RECOVERY[..], &choice].concat()).await;
    let mut master = site.master("").await;
    let container = master.obtain(size(128, &[])).await;
    master.start(container.container_token, shell(&gated(&site, "gate"))).await.unwrap();

    for (from, to, copy) in [("any", STORE_CLASS, "first.db"), (STORE_CLASS, "any", "second.db")] {
        let copy = site.path(copy);
        let printed = succeed(site.daemon("state").env("STORE", from).arg("export").arg(&copy));
        assert_eq!(printed, "Exported 1 applications.\n");
        site.daemons[0].kill().unwrap();
        site.daemons[0].wait().unwrap();
        let mut import = site.daemon("state");
        import.env("STORE", to).arg("import").arg(&copy);
        assert_eq!(import.output().unwrap().status.success(), to == STORE_CLASS);
        succeed(import.arg("--replace"));
        fs::remove_file(copy).unwrap();

        let mut manager = site.daemon("resourcemanager");
        manager.env("STORE", to);
        site.replace(0, manager);
        await_running(&site, container.id.unwrap().try_into().unwrap()).await;
        master.register_again(&site).await;
    }
    site.write("gate", "5");
    assert_eq!(master.next_exit().await.status, ExitStatus(5));
}
