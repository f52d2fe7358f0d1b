//! The timeline server by itself. Each test of the suite runs on both stores.

mod entities;
mod faults;
mod usage;

use std::time::SystemTime;

use creel_model::{ApplicationId, ContainerId, Timestamp};
use creel_timeline::{Account, Amount, Container, ContainerEnd};
use serde_json::{Value, json};

use crate::postgres::Postgres;
use crate::site::Site;

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;
const APPLICATION: ApplicationId = ApplicationId { cluster: 1_700_000_000_000, number: 7 };

#[derive(Clone, Copy, PartialEq)]
enum Store {
    Sqlite,
    Postgres,
}

macro_rules! on_both_stores {
    ($($test:ident),* $(,)?) => {
        mod sqlite {
            $(#[tokio::test] async fn $test() { super::$test(crate::history::Store::Sqlite).await })*
        }
        mod postgres {
            $(#[tokio::test] async fn $test() { super::$test(crate::history::Store::Postgres).await })*
        }
    };
}
use on_both_stores;

/// The site is first, so its server stops before the database does.
struct Server {
    site: Site,
    postgres: Option<Postgres>,
}

impl Server {
    async fn up(store: Store, extra: &[(&str, &str)]) -> Self {
        let postgres = if store == Store::Postgres { Some(Postgres::new().await) } else { None };
        let url = postgres.as_ref().map_or("sqlite:history.db".to_owned(), Postgres::url);
        let mut site = Site::configure(&[&[("creel.history.url", &*url)], extra].concat());
        site.start_history().await;
        Self { site, postgres }
    }

    async fn get(&self, path: &str) -> Value {
        Site::json(&self.site.history, path).await
    }

    async fn status(&self, path: &str) -> u16 {
        Site::fetch(&self.site.history, path).await.0
    }

    async fn send(&self, method: &str, path: &str, body: &Value) -> (u16, String) {
        Site::write_to(&self.site.history, method, path, &body.to_string()).await
    }

    /// Returns the errors of single entities.
    async fn put_as(&self, user: &str, entities: Value) -> Value {
        let path = format!("/ws/v1/timeline?user.name={user}");
        let (status, answer) = self.send("POST", &path, &json!({"entities": entities})).await;
        assert_eq!(status, 200, "{answer}");
        serde_json::from_str::<Value>(&answer).unwrap()["errors"].take()
    }

    async fn put(&self, entities: Value) {
        assert_eq!(self.put_as("yarn", entities).await, json!([]));
    }
}

/// The start of a day of UTC that is over, and well within retention.
fn recent_midnight() -> i64 {
    Timestamp::from(SystemTime::now()).0 / DAY * DAY - 3 * DAY
}

fn container_id(number: i64) -> ContainerId {
    ContainerId { attempt: APPLICATION.attempt(1), number }
}

/// With 2 GiB, one vcore and two GPUs.
fn container(user: &str, started_at: i64, finished_at: i64) -> Container {
    let size = [("memory-mb", 2048), ("vcores", 1), ("nvidia.com/gpu", 2)];
    let amount =
        |(name, amount): (&str, u64)| Amount { name: name.to_owned(), amount, unit: String::new() };
    Container {
        started_at: Some(started_at),
        size: size.map(amount).into(),
        account: Some(Account {
            user: user.to_owned(),
            queue: "root.a".to_owned(),
            tags: Vec::new(),
        }),
        end: Some(ContainerEnd { at: finished_at, ..ContainerEnd::default() }),
        ..Container::default()
    }
}

fn record(number: i64, container: &Container) -> Value {
    json!(container.to_entity(container_id(number)))
}

fn application(user: &str, at: i64) -> Value {
    let info = json!({"YARN_APPLICATION_USER": user, "YARN_APPLICATION_NAME": "nightly", "YARN_APPLICATION_VIEW_ACLS": " "});
    json!({"entitytype": "YARN_APPLICATION", "entity": APPLICATION.to_string(), "starttime": at, "otherinfo": info})
}

/// One field of each of a list's items.
fn column(list: &Value, field: &str) -> Value {
    list.as_array()
        .unwrap_or_else(|| panic!("{list} is no list"))
        .iter()
        .map(|item| item[field].clone())
        .collect()
}
