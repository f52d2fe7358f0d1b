//! The three versions of the timeline API.

use std::fs;
use std::io::Write;

use serde_json::{Value, json};

use super::{
    APPLICATION, Server, Store, application, column, container, on_both_stores, recent_midnight,
    record,
};
use crate::site::eventually;

on_both_stores!(
    both_spellings_merge_into_one_entity,
    lists_are_filtered_and_paged,
    a_domain_says_who_reads_and_writes,
    entity_files_are_taken_in_as_they_grow,
    version_2_reads_what_masters_and_the_manager_wrote,
);

async fn both_spellings_merge_into_one_entity(store: Store) {
    let server = Server::up(store, &[]).await;
    server.put(json!([{
        "entitytype": "DAG", "entity": "d'1", "starttime": 5, "otherinfo": {"a": 1, "text": "x\u{0}'; --"},
        "events": [{"timestamp": 5, "eventtype": "START", "eventinfo": null}],
    }])).await;
    let later = json!([
        {"entityType": "DAG", "entityId": "d'1", "otherInfo": {"a": 2}, "primaryFilters": {"user": ["bob"]},
         "events": [{"timestamp": 9, "eventType": "END", "eventInfo": {"ok": true}}]},
        {"entityType": "VERTEX", "entityId": "v", "startTime": 6, "relatedEntities": {"DAG": ["d'1"]}},
    ]);
    server.put(later.clone()).await;
    server.put(later).await;

    let whole = server.get("/ws/v1/timeline/DAG/d'1").await;
    assert_eq!(whole["otherinfo"], json!({"a": 2, "text": "x\u{0}'; --"}));
    assert_eq!(column(&whole["events"], "eventtype"), json!(["END", "START"]));
    assert_eq!(whole["relatedentities"], json!({"VERTEX": ["v"]}));
    let events = server.get("/ws/v1/timeline/DAG/events?entityId=d'1&eventType=END").await;
    assert_eq!(column(&events["events"][0]["events"], "eventinfo"), json!([{"ok": true}]));
    assert_eq!(server.status("/ws/v1/timeline/DAG/d2").await, 404);
}

async fn lists_are_filtered_and_paged(store: Store) {
    let server = Server::up(store, &[]).await;
    let entity = |number: i64| {
        json!({
            "entitytype": "T", "entity": format!("e{number}"), "starttime": number,
            "primaryfilters": {"rest": [number % 50]}, "otherinfo": {"isOdd": number % 2 == 1},
        })
    };
    server.put((1..=250).map(entity).collect()).await;

    let list = async |query: &str| {
        column(&server.get(&format!("/ws/v1/timeline/T?{query}")).await["entities"], "starttime")
    };
    assert_eq!(list("limit=1000").await, (1..=250).rev().collect::<Value>());
    assert_eq!(list("").await, (151..=250).rev().collect::<Value>());
    assert_eq!(list("primaryFilter=rest:7").await, json!([207, 157, 107, 57, 7]));
    assert_eq!(list("primaryFilter=rest:7&fromId=e107&limit=2").await, json!([107, 57]));
    assert_eq!(
        list("windowStart=10&windowEnd=15&secondaryFilter=isOdd:true").await,
        json!([15, 13, 11])
    );
    assert_eq!(server.status("/ws/v1/timeline/T?limit=many").await, 400);
}

async fn a_domain_says_who_reads_and_writes(store: Store) {
    let server =
        Server::up(store, &[("yarn.acl.enable", "true"), ("yarn.admin.acl", "yarn")]).await;
    let domain = json!({"id": "team", "readers": "bob", "writers": "carol"});
    let put_domain = async |user: &str| {
        server.send("PUT", &format!("/ws/v1/timeline/domain?user.name={user}"), &domain).await.0
    };
    assert_eq!([put_domain("alice").await, put_domain("bob").await], [200, 403]);

    let entity = json!([{"entitytype": "T", "entity": "e", "starttime": 1, "domain": "team"}]);
    assert_eq!(column(&server.put_as("bob", entity.clone()).await, "errorcode"), json!([4]));
    assert_eq!(server.put_as("carol", entity).await, json!([]));
    for (user, status) in [("alice", 200), ("bob", 200), ("yarn", 200), ("dave", 404)] {
        assert_eq!(
            server.status(&format!("/ws/v1/timeline/T/e?user.name={user}")).await,
            status,
            "{user}"
        );
    }

    // Usage is charged for, so a user can neither write it nor read another's.
    let midnight = recent_midnight();
    let records = json!([
        application("alice", midnight),
        record(1, &container("alice", midnight, midnight + 1000))
    ]);
    assert_eq!(column(&server.put_as("bob", records.clone()).await, "errorcode"), json!([4, 4]));
    server.put(records).await;
    for (user, status, names) in [("alice", 200, json!(["alice"])), ("bob", 403, json!([]))] {
        assert_eq!(
            server
                .status(&format!("/ws/v1/applicationhistory/apps/{APPLICATION}?user.name={user}"))
                .await,
            status
        );
        assert_eq!(
            column(&server.get(&format!("/api/v1/usage?user.name={user}")).await["rows"], "name"),
            names
        );
    }
}

async fn entity_files_are_taken_in_as_they_grow(store: Store) {
    let server = Server::up(
        store,
        &[
            ("yarn.timeline-service.version", "1.5f"),
            ("yarn.timeline-service.entity-group-fs-store.active-dir", "${hadoop.tmp.dir}/active"),
            ("yarn.timeline-service.entity-group-fs-store.done-dir", "${hadoop.tmp.dir}/done"),
            ("yarn.timeline-service.entity-group-fs-store.scan-interval-seconds", "1"),
        ],
    )
    .await;
    let folder = server.site.path(&format!("active/{APPLICATION}/{}", APPLICATION.attempt(1)));
    fs::create_dir_all(&folder).unwrap();
    let mut file = fs::File::create(folder.join("entitylog-group")).unwrap();
    let holds = async |expected: Value| {
        let found = async || column(&server.get("/ws/v1/timeline/T").await["entities"], "entity");
        eventually("entities", async || (found().await == expected).then_some(())).await;
    };

    let whole = json!({"entitytype": "T", "entity": "first", "starttime": 1});
    write!(file, "{whole}\ndamage\n{{\"entitytype\": \"T\", \"enti").unwrap();
    holds(json!(["first"])).await;
    writeln!(file, "ty\": \"second\", \"starttime\": 2}}").unwrap();
    holds(json!(["second", "first"])).await;
}

async fn version_2_reads_what_masters_and_the_manager_wrote(store: Store) {
    let (server, at) = (Server::up(store, &[]).await, recent_midnight());
    let attempt = json!({"entitytype": "YARN_APPLICATION_ATTEMPT", "entity": APPLICATION.attempt(1).to_string(), "starttime": at,
        "primaryfilters": {creel_timeline::Attempt::PARENT: [APPLICATION.to_string()]}});
    server
        .put(json!([application("alice", at), attempt, record(1, &container("alice", at, at + 1))]))
        .await;
    for (time, value) in [(1, 10), (2, 20)] {
        let metric =
            json!({"id": "ROWS", "type": "TIME_SERIES", "values": {time.to_string(): value}});
        let batch = json!({"entities": [{"type": "TASK", "id": "t", "createdtime": at, "metrics": [metric]}]});
        assert_eq!(
            server
                .send("PUT", &format!("/ws/v2/timeline/entities?appid={APPLICATION}"), &batch)
                .await
                .0,
            200
        );
    }

    let read = async |path: &str| server.get(&format!("/ws/v2/timeline/{path}")).await;
    let task =
        read(&format!("apps/{APPLICATION}/entities/TASK/t?fields=METRICS&metricslimit=5")).await;
    assert_eq!(task["metrics"][0]["values"], json!({"1": 10, "2": 20}));
    let containers =
        read(&format!("clusters/any/apps/{APPLICATION}/entities/YARN_CONTAINER?fields=INFO")).await;
    assert_eq!(containers[0]["info"]["YARN_CONTAINER_ALLOCATED_RESOURCES"]["nvidia.com/gpu"], 2);
    assert_eq!(
        column(&read("flows").await[0]["flowruns"], "id"),
        json!([format!("alice@nightly/{at}")])
    );
    assert_eq!(
        column(&read(&format!("users/alice/flows/nightly/runs/{at}/apps")).await, "id"),
        json!([APPLICATION.to_string()])
    );
}
