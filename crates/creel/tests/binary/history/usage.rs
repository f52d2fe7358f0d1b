//! Usage, by REST and by `creel usage`.

use creel_model::ExitStatus;
use creel_timeline::Container;
use serde_json::json;

use super::{DAY, HOUR, Server, Store, column, container, on_both_stores, recent_midnight, record};
use crate::hadoop::succeed;

on_both_stores!(
    any_window_equals_a_recount,
    the_command_shows_each_kind_of_hours,
    a_name_stays_text_in_csv
);

/// Containers of any length, told of in parts, out of order and twice.
async fn any_window_equals_a_recount(store: Store) {
    let (server, origin) = (Server::up(store, &[]).await, recent_midnight() - 2 * DAY);
    let mut random = fastrand::Rng::with_seed(6);
    let mut interval = || {
        let (start, scale) = (origin + random.i64(0..2 * DAY), random.u32(0..13));
        (start, start + random.i64(0..=(2 * DAY) >> scale))
    };
    let lives: Vec<_> = (0..200).map(|_| interval()).collect();
    let windows: Vec<_> = (0..60).map(|_| interval()).collect();
    let mut records = Vec::new();
    for (number, (start, end)) in (1..).zip(&lives) {
        let whole = container("alice", *start, *end);
        let ending = Container { end: whole.end.clone(), ..Container::default() };
        records.extend(
            [&ending, &ending, &Container { end: None, ..whole }].map(|part| record(number, part)),
        );
    }
    random.shuffle(&mut records);
    for batch in records.chunks(70) {
        server.put(json!(batch)).await;
    }

    for (since, until) in windows {
        let millis: i64 =
            lives.iter().map(|(start, end)| (until.min(*end) - since.max(*start)).max(0)).sum();
        let expected =
            std::time::Duration::from_millis(millis.unsigned_abs()).as_secs_f64() * 2.0 / 3600.0;
        for by in ["user", "queue", "tag", "day"] {
            let usage =
                server.get(&format!("/api/v1/usage?since={since}&until={until}&by={by}")).await;
            let rows = usage["rows"].as_array().unwrap().iter();
            let hours: f64 = rows
                .map(|row| row["resources"]["nvidia.com/gpu"]["allocated"].as_f64().unwrap())
                .sum();
            assert!((hours - expected).abs() < 1e-6, "{hours} is not {expected} in {usage}");
        }
    }
}

async fn the_command_shows_each_kind_of_hours(store: Store) {
    let (server, midnight) = (Server::up(store, &[]).await, recent_midnight());
    let mut measured = container("alice", midnight - HOUR, midnight + 3 * HOUR);
    measured.used.insert("vcores".to_owned(), 3600.0);
    measured.account.as_mut().unwrap().tags = vec!["etl".to_owned(), "gold".to_owned()];
    let mut preempted = container("bob", midnight, midnight + HOUR / 2);
    preempted.end.as_mut().unwrap().exit_status = ExitStatus::PREEMPTED.0;
    server.put(json!([record(1, &measured), record(2, &preempted)])).await;

    let usage = |arguments: &[&str]| succeed(server.site.daemon("usage").args(arguments));
    let table = usage(&["--since", &midnight.to_string()]);
    let rows: Vec<_> = table
        .lines()
        .skip(2)
        .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
        .collect();
    assert_eq!(
        rows,
        [
            "user GPU-hours preempted used vcore-hours preempted used GiB-hours preempted used",
            "alice 6.0000 0.0000 - 3.0000 0.0000 0.7500 6.0000 0.0000 -",
            "bob 1.0000 1.0000 - 0.5000 0.5000 - 1.0000 1.0000 -",
        ]
    );
    let by_tag: serde_json::Value =
        serde_json::from_str(&usage(&["--by", "tag", "--json"])).unwrap();
    assert_eq!(column(&by_tag["rows"], "name"), json!(["", "etl", "gold"]));
    assert_eq!(usage(&["--by", "day", "--csv"]).lines().count(), 3);
}

async fn a_name_stays_text_in_csv(store: Store) {
    let (server, midnight) = (Server::up(store, &[]).await, recent_midnight());
    let names = ["=SUM(A1,\"x\")", "@home"];
    let records = (1..)
        .zip(names)
        .map(|(number, name)| record(number, &container(name, midnight, midnight + HOUR)));
    server.put(records.collect()).await;

    let text = succeed(server.site.daemon("usage").arg("--csv"));
    let rows: Vec<_> =
        csv::Reader::from_reader(text.as_bytes()).into_records().map(Result::unwrap).collect();
    let cells: Vec<_> = rows.iter().map(|row| (&row[0], &row[1])).collect();
    assert_eq!(cells, [("'=SUM(A1,\"x\")", "2.000000"), ("'@home", "2.000000")]);
}
