//! Retention.

use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use creel_model::Timestamp;
use creel_proto::to_i64;
use tokio::time::sleep;

use crate::store::{Connection, Outcome, retention};
use crate::{Daemon, now};

pub(crate) fn ago(age: Duration) -> i64 {
    now().saturating_sub(to_i64(age.as_millis())).max(0)
}

/// Each step is a transaction of its own, so writers take turns with it.
async fn repeat(
    daemon: &Daemon,
    step: fn(&mut Connection, i64) -> Outcome<bool>,
    age: Duration,
) -> Outcome<()> {
    let before = ago(age);
    while daemon.store.write(move |connection| step(connection, before)).await? {}
    Ok(())
}

pub(crate) async fn expire_records(daemon: &Daemon) {
    let settings = &daemon.settings;
    loop {
        let expire = async {
            if let Some(age) = settings.retention {
                repeat(daemon, retention::expire_entities, age).await?;
                repeat(daemon, retention::expire_containers, age).await?;
            }
            repeat(daemon, retention::expire_usage, settings.usage_retention).await
        };
        if let Err(why) = expire.await {
            tracing::warn!("old records could not be removed: {why}");
        }
        sleep(settings.retention_interval).await;
    }
}

pub(crate) async fn expire_logs(daemon: &Arc<Daemon>) {
    let (Some(layout), Some((age, interval))) =
        (&daemon.settings.logs, daemon.settings.log_retention)
    else {
        return pending().await;
    };
    loop {
        let layout = layout.clone();
        if let Ok(removed @ 1..) =
            tokio::task::spawn_blocking(move || layout.expire(Timestamp(ago(age)))).await
        {
            tracing::info!("{removed} files of aggregated logs were too old, and are removed");
        }
        sleep(interval).await;
    }
}
