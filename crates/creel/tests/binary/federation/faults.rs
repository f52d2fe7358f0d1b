//! Members that die or hang, replies that are lost, and a store that is away.

use std::time::Duration;

use creel_ipc::exception;
use creel_model::ApplicationId;
use creel_proto::{self as proto, Encoded, Verbatim};
use futures_util::future::join_all;
use rustix::process::Signal;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use super::{LARGEST, assert_has, complaint, largest, printed};
use crate::federated::{Federation, idle, new_application, start_router, store_settings};
use crate::pair::Pair;
use crate::site::{Site, eventually, refusal, signal, size};

const PARTIAL: (&str, &str) = ("yarn.router.interceptor.allow-partial-result.enable", "true");

async fn report(
    site: &Site,
    id: ApplicationId,
) -> Result<proto::ApplicationReport, creel_ipc::CallError> {
    let request = proto::GetApplicationReportRequest { application_id: Some(id.into()) };
    Ok(site.client().call(proto::GetApplicationReport, &request).await?.application_report.unwrap())
}

#[tokio::test]
async fn a_dead_member_is_named_or_marked_and_its_limits_are_remembered() {
    let mut federation = Federation::up(&[]).await;
    let id = federation.router.submit(idle(size(4096, &[]))).await.unwrap();
    federation.gpu.daemons[0].kill().unwrap();
    federation.router.crash(0, "router");
    federation.router.await_manager().await;
    let router = &federation.router;
    assert_eq!(largest(router).await, LARGEST);
    for path in [
        "apps",
        "nodes",
        "metrics",
        "scheduler",
        "appstatistics",
        "get-node-labels",
        &format!("apps/{id}"),
    ] {
        let (status, text) = Site::fetch(&router.web, &format!("/ws/v1/cluster/{path}")).await;
        assert!(status == 503 && text.contains("member gpu"), "{path}: {status} {text}");
    }
    let listing = refusal(
        router
            .client()
            .call(proto::GetApplications, &proto::GetApplicationsRequest::default())
            .await,
    );
    assert!(
        listing.class == exception::YARN && listing.message.contains("member gpu"),
        "{listing:?}"
    );
    assert_eq!(refusal(report(router, id).await).class, exception::STANDBY);
    assert_has(
        &refusal(router.submit(idle(size(4096, &[]))).await).message,
        &["member gpu does not answer"],
    );
    router.submit(idle(size(128, &[]))).await.unwrap();

    let lenient = start_router(&federation.zookeeper, &[PARTIAL]).await;
    let nodes = lenient.get("/ws/v1/cluster/nodes", ("accept", "application/json")).await.unwrap();
    assert_eq!(
        (nodes.status().as_u16(), &nodes.headers()["creel-partial-answer"]),
        (200, &"gpu".parse().unwrap())
    );
    let method = Verbatim::<proto::GetClusterMetrics>::default();
    let metrics = lenient.client().call(method, &Encoded::default()).await.unwrap();
    assert_eq!(metrics.read::<proto::CreelPartial>().unwrap().missing_members, ["gpu"]);

    assert_has(
        &printed(federation.command("routeradmin", &["-deregisterSubCluster"])),
        &["cpu     NONE", "gpu     SUCCESS  SC_LOST"],
    );
    assert_eq!(largest(router).await, "<memory:2048, vCores:8>");
    assert_eq!(router.rest("metrics").await["clusterMetrics"]["totalNodes"], 1);
    federation.gpu.crash(0, "resourcemanager");
    let is_back = async || {
        let largest = new_application(&federation.router).await.maximum_capability?;
        (largest.memory() == 8192).then_some(())
    };
    eventually("member", is_back).await;
}

#[tokio::test]
async fn a_hung_member_holds_up_only_its_own_applications() {
    let federation = Federation::up(&[("creel.router.member-timeout", "2m")]).await;
    let router = &federation.router;
    let far = router.submit(idle(size(4096, &[]))).await.unwrap();
    let direct = federation.gpu.submit(idle(size(128, &[]))).await.unwrap();
    signal(&federation.gpu.daemons[0], Signal::STOP);
    let others = async {
        let again = proto::ApplicationSubmissionContext {
            application_id: Some(direct.into()),
            ..idle(size(128, &[]))
        };
        let again = proto::SubmitApplicationRequest { application_submission_context: Some(again) };
        assert_has(
            &refusal(router.client().call(proto::SubmitApplication, &again).await).message,
            &["member gpu"],
        );
        assert_eq!(
            router.rest("nodes?subClusterId=cpu").await["nodes"]["node"][0]["state"],
            "RUNNING"
        );
        let near = router.submit(idle(size(128, &[]))).await.unwrap();
        assert_eq!(report(router, near).await.unwrap().rm_cluster_id(), "cpu");
        assert_eq!(largest(router).await, LARGEST);
    };
    tokio::select! {
        () = others => {}
        outcome = report(router, far) => panic!("{outcome:?}"),
        lists = join_all((0..20).map(|_| router.rest("apps"))) => panic!("{lists:?}"),
    }
    let hasty = [
        ("creel.router.member-timeout", "1s"),
        ("yarn.router.subcluster.heartbeat.expiration.time", "1s"),
    ];
    let hasty = start_router(&federation.zookeeper, &hasty).await;
    assert_has(
        &refusal(report(&hasty, far).await).message,
        &["member gpu did not answer within 1s"],
    );
    eventually("expiry", async || {
        (hasty.rest("metrics").await["clusterMetrics"]["totalNodes"] == 1).then_some(())
    })
    .await;
    signal(&federation.gpu.daemons[0], Signal::CONT);
    assert_eq!(report(router, far).await.unwrap().rm_cluster_id(), "gpu");
}

/// Passes everything on, except that it hangs up once a submission has been answered.
async fn lose_replies(mut caller: TcpStream, member: String) -> std::io::Result<()> {
    let mut member = TcpStream::connect(member).await?;
    let (mut request, mut reply, mut is_submission) = (vec![0; 4096], vec![0; 4096], false);
    loop {
        tokio::select! {
            read = caller.read(&mut request) => {
                let part = &request[..read?];
                is_submission |= part.windows(17).any(|word| word == b"submitApplication");
                if part.is_empty() {
                    return Ok(());
                }
                member.write_all(part).await?;
            }
            read = member.read(&mut reply) => match read? {
                length if length == 0 || is_submission => return Ok(()),
                length => caller.write_all(&reply[..length]).await?,
            },
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_submission_whose_reply_is_lost_goes_nowhere_else() {
    let mut federation = Federation::up(&[]).await;
    let (listener, real) =
        (TcpListener::bind("127.0.0.1:0").await.unwrap(), federation.gpu.client.clone());
    let registry = federation.registry();
    let mut record = registry.member("gpu").await.unwrap().unwrap().content;
    record.client_rm_service_address = Some(listener.local_addr().unwrap().to_string());
    registry.register("gpu", &record).await.unwrap();
    tokio::spawn(async move {
        while let Ok((caller, _)) = listener.accept().await {
            tokio::spawn(lose_replies(caller, real.clone()));
        }
    });
    printed(federation.command("routeradmin", &["-s", "*;gpu:0.9,cpu:0.1", "--kind", "priority"]));
    let application_id = new_application(&federation.router).await.application_id;
    let context = proto::ApplicationSubmissionContext { application_id, ..idle(size(128, &[])) };
    let request = proto::SubmitApplicationRequest { application_submission_context: Some(context) };
    let submit =
        async |router: &Site| router.client().call(proto::SubmitApplication, &request).await;
    assert_has(
        &refusal(submit(&federation.router).await).message,
        &["may have been accepted", "member gpu"],
    );

    // Neither a new policy, a new router nor the member's death moves it.
    printed(federation.command("routeradmin", &["-s", "*;cpu:1"]));
    let id = application_id.unwrap().try_into().unwrap();
    assert_eq!(federation.holders(id).await, ["gpu"]);
    federation.gpu.daemons[0].kill().unwrap();
    let second = start_router(&federation.zookeeper, &[]).await;
    assert_eq!(refusal(submit(&second).await).class, exception::STANDBY);
    federation.gpu.crash(0, "resourcemanager");
    eventually("acceptance", async || submit(&second).await.ok()).await;
    assert_eq!(federation.holders(id).await, ["gpu"]);
}

#[tokio::test]
async fn without_zookeeper_a_router_answers_and_takes_no_submissions() {
    let mut federation = Federation::up(&[("hadoop.zk.timeout-ms", "2000")]).await;
    let direct = federation.cpu.submit(idle(size(128, &[]))).await.unwrap();
    federation.zookeeper.stop();
    assert_eq!(largest(&federation.router).await, LARGEST);
    assert_eq!(report(&federation.router, direct).await.unwrap().rm_cluster_id(), "cpu");
    assert_has(
        &refusal(federation.router.submit(idle(size(128, &[]))).await).message,
        &["ZooKeeper"],
    );
    let is_unready =
        async || (Site::fetch(&federation.router.web, "/readyz").await.0 == 503).then_some(());
    eventually("unreadiness", is_unready).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    federation.zookeeper.start().await;
    eventually("acceptance", async || federation.router.submit(idle(size(128, &[]))).await.ok())
        .await;

    let client = federation.zookeeper.client().await;
    client.set_data("/federationstore/creel", b"2", None).await.unwrap();
    let newer = crate::federated::configure_router(&federation.zookeeper, &[]);
    assert_has(&complaint(newer.daemon("router").output().unwrap()), &["format version \"2\""]);
}

#[tokio::test]
async fn a_master_follows_its_members_failover_through_the_router() {
    let zookeeper = crate::zookeeper::ZooKeeper::new().await;
    let [enabled, class, (_, address)] = store_settings(&zookeeper);
    let mut pair =
        Pair::up(&[enabled, class, ("yarn.federation.state-store.zk.address", address)]).await;
    pair.site.start(pair.site.daemon("nodemanager"));
    let router =
        start_router(&zookeeper, &[("yarn.resourcemanager.connect.max-wait.ms", "120000")]).await;
    router.await_node().await;
    let (started, go) = (router.path("started"), router.path("go"));
    let script = format!(
        "echo > {}; until [ -e {} ]; do sleep 0.05; done; echo done",
        started.display(),
        go.display()
    );
    let job = router
        .daemon("run")
        .args(["--", "sh", "-c", &script])
        .stdout(std::process::Stdio::piped())
        .spawn();
    crate::site::await_lines(&started, 1).await;
    pair.site.daemons[0].kill().unwrap();
    pair.await_role(1, "ACTIVE").await;
    router.await_node().await;
    router.write("go", "");
    assert_eq!(printed(job.unwrap().wait_with_output().unwrap()), "done\n");
    assert_eq!(router.rest("apps").await["apps"]["app"][0]["finalStatus"], "SUCCEEDED");
}
