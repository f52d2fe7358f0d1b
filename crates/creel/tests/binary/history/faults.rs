//! Bad input, crashes, age, and stores that cannot be used.

use std::time::Duration;

use serde_json::json;

use super::{
    APPLICATION, DAY, HOUR, Server, Store, column, container, container_id, on_both_stores,
    recent_midnight, record,
};
use crate::hadoop::succeed;
use crate::site::{Site, eventually};

on_both_stores!(
    a_bad_entity_is_refused_and_the_rest_are_kept,
    no_acknowledged_put_is_lost_to_a_kill,
    old_records_go_and_their_usage_stays,
    a_newer_format_is_refused,
);

async fn a_bad_entity_is_refused_and_the_rest_are_kept(store: Store) {
    let server = Server::up(store, &[]).await;
    let batch = json!([
        {"entitytype": "T", "entity": "before", "starttime": 1},
        {"entitytype": "T", "entity": "timeless"},
        {"entitytype": "T", "entity": "misshapen", "starttime": "noon"},
        {"entitytype": "YARN_CONTAINER", "entity": "nameless", "starttime": 1},
        record(1, &container("alice", i64::MIN, i64::MAX)),
        7,
        {"entitytype": "T", "entity": "related", "starttime": 1, "relatedentities": {"T": [""]}},
        {"entitytype": "T", "entity": "after", "starttime": 2},
    ]);
    let errors = server.put_as("yarn", batch).await;
    let container = container_id(1).to_string();
    assert_eq!(
        column(&errors, "entity"),
        json!(["timeless", "misshapen", "nameless", container, "", "related"])
    );
    assert_eq!(column(&errors, "errorcode"), json!([1, 2, 2, 2, 2, 2]));
    assert_eq!(
        column(&server.get("/ws/v1/timeline/T").await["entities"], "entity"),
        json!(["after", "before"])
    );

    let (status, why) =
        Site::write_to(&server.site.history, "POST", "/ws/v1/timeline", "{\"entities\": [").await;
    assert!(status == 400 && why.contains("line 1"), "{status} {why}");
    let batch = json!({"entities": [{"type": "T", "id": ""}, {"type": "T", "id": "kept"}]});
    let (status, why) =
        server.send("PUT", &format!("/ws/v2/timeline/entities?appid={APPLICATION}"), &batch).await;
    assert!(status == 400 && why.contains("1 of 2"), "{status} {why}");
    assert_eq!(
        column(&server.get(&format!("/ws/v2/timeline/apps/{APPLICATION}/entities/T")).await, "id"),
        json!(["kept"])
    );
}

async fn no_acknowledged_put_is_lost_to_a_kill(store: Store) {
    let mut server = Server::up(store, &[]).await;
    let mut acknowledged = Vec::new();
    for round in 0..5 {
        let (address, (first, has_begun)) =
            (server.site.history.clone(), tokio::sync::oneshot::channel());
        let writer = tokio::spawn(async move {
            let (mut ids, mut first) = (Vec::new(), Some(first));
            loop {
                let id = format!("{round}-{}", ids.len());
                let body = json!({"entities": [{"entitytype": "T", "entity": id, "starttime": 1}]});
                if Site::write_to(&address, "POST", "/ws/v1/timeline", &body.to_string()).await.0
                    != 200
                {
                    return ids;
                }
                ids.push(id);
                first.take().map(|first| first.send(()));
            }
        });
        has_begun.await.unwrap();
        tokio::time::sleep(Duration::from_millis(20 + 7 * round)).await;
        server.site.daemons[0].kill().unwrap();
        acknowledged.extend(writer.await.unwrap());
        server.site.crash(0, "timelineserver");
        server.site.await_history().await;
    }
    for id in acknowledged {
        assert_eq!(server.status(&format!("/ws/v1/timeline/T/{id}")).await, 200, "{id}");
    }
}

async fn old_records_go_and_their_usage_stays(store: Store) {
    let server = Server::up(
        store,
        &[("yarn.timeline-service.leveldb-timeline-store.ttl-interval-ms", "50")],
    )
    .await;
    let (recent, old) = (recent_midnight(), recent_midnight() - 20 * DAY);
    let records = (1..=500).map(|number| record(number, &container("alice", old, old + HOUR)));
    server
        .put(records.chain([record(501, &container("alice", recent, recent + HOUR))]).collect())
        .await;

    let left =
        async || column(&server.get("/ws/v1/timeline/YARN_CONTAINER").await["entities"], "entity");
    eventually("expiry", async || {
        (left().await == json!([container_id(501).to_string()])).then_some(())
    })
    .await;
    // It has been counted, and nothing is left to tell a repeat by.
    let repeat = json!([record(1, &container("alice", old, old + HOUR))]);
    assert_eq!(column(&server.put_as("yarn", repeat).await, "errorcode"), json!([7]));
    assert_eq!(
        server.get("/api/v1/usage").await["rows"][0]["resources"]["vcores"]["allocated"],
        501.0
    );
}

async fn a_newer_format_is_refused(store: Store) {
    let mut server = Server::up(store, &[]).await;
    server.site.daemons[0].kill().unwrap();
    server.site.daemons[0].wait().unwrap();
    let raise = "UPDATE creel_format SET version = 2";
    match &server.postgres {
        Some(postgres) => drop(succeed(&mut postgres.client(raise))),
        None => rusqlite::Connection::open(server.site.path("history.db"))
            .unwrap()
            .execute_batch(raise)
            .unwrap(),
    }
    let output = server.site.daemon("timelineserver").output().unwrap();
    let why = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(1) && why.contains("format version 2"), "{why}");
}

#[tokio::test]
async fn the_server_outlasts_a_restart_of_postgresql() {
    let mut server = Server::up(Store::Postgres, &[]).await;
    let batch = json!([{"entitytype": "T", "entity": "e", "starttime": 1}]);
    server.postgres.as_mut().unwrap().stop();
    assert_eq!(server.send("POST", "/ws/v1/timeline", &json!({"entities": batch})).await.0, 503);
    assert_eq!(server.status("/readyz").await, 503);

    server.postgres.as_mut().unwrap().start().await;
    server.put(batch).await;
    assert_eq!(server.status("/ws/v1/timeline/T/e").await, 200);
}
