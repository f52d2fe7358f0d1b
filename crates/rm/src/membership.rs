//! The active ResourceManager's place in a federation: its record, and its applications' homes.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::{Duration, SystemTime};

use creel_federation::RegistryError;
use creel_model::{ApplicationId, Timestamp};
use creel_proto::{SubClusterId, SubClusterInfo, SubClusterState};
use creel_settings::{Endpoint, Membership};
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::{Daemon, rest};

const RETRY_AFTER: Duration = Duration::from_secs(1);
const LEAVE_TIMEOUT: Duration = Duration::from_secs(2);
/// A router writes a home before it sends the submission. None is on its way for this long.
const HOME_GRACE: Duration = Duration::from_mins(10);

/// For as long as the term lasts. The cluster itself does not depend on it.
pub(crate) async fn keep_up(daemon: &Daemon) -> Infallible {
    let Some(membership) = &daemon.settings.membership else {
        return std::future::pending().await;
    };
    let (mut others, mut last_outcome) = (BTreeSet::new(), None);
    loop {
        let round = async {
            membership.registry.open().await?;
            membership
                .registry
                .register(&membership.id, &describe(daemon, membership).await)
                .await?;
            remove_old_homes(daemon, membership, &mut others).await
        };
        let outcome = round.await.map_err(|why| why.to_string());
        match &outcome {
            _ if last_outcome.as_ref() == Some(&outcome) => {}
            Ok(()) => tracing::info!("in the federation as {}", membership.id),
            Err(why) => tracing::warn!("cannot keep its place in the federation: {why}"),
        }
        sleep(if outcome.is_ok() { membership.heartbeat } else { RETRY_AFTER }).await;
        last_outcome = Some(outcome);
    }
}

async fn describe(daemon: &Daemon, membership: &Membership) -> SubClusterInfo {
    let address = |own: &Endpoint| Some(format!("{}:{}", own.reachable_host(), own.port));
    let (settings, metrics) = (&daemon.settings, rest::cluster_metrics(daemon).await);
    let metrics = numbers_as_text(metrics.unwrap_or_default());
    SubClusterInfo {
        sub_cluster_id: Some(SubClusterId { id: Some(membership.id.to_string()) }),
        amrm_service_address: address(&settings.scheduler),
        client_rm_service_address: address(&settings.client),
        rm_admin_service_address: address(&settings.admin),
        rm_web_service_address: address(&settings.web),
        last_heart_beat: Some(Timestamp::from(SystemTime::now()).0),
        state: Some(SubClusterState::Running.into()),
        last_start_time: Some(daemon.started_at.0),
        capability: Some(json!({"clusterMetrics": metrics}).to_string()),
        creel_version: Some(env!("CARGO_PKG_VERSION").to_owned()),
    }
}

/// As Hadoop's members write them.
fn numbers_as_text(document: Value) -> Value {
    match document {
        Value::Number(_) | Value::Bool(_) => document.to_string().into(),
        Value::Array(items) => items.into_iter().map(numbers_as_text).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(name, value)| (name, numbers_as_text(value))).collect()
        }
        other => other,
    }
}

/// Those of applications that this member has forgotten, or never took. `others` are the ones that
/// are known to be another member's.
async fn remove_old_homes(
    daemon: &Daemon,
    Membership { id: own_id, registry, .. }: &Membership,
    others: &mut BTreeSet<ApplicationId>,
) -> Result<(), RegistryError> {
    let homed: BTreeSet<_> = registry.homed().await?.into_iter().collect();
    others.retain(|id| homed.contains(id));
    let Ok(known) = daemon.gather(usize::MAX, |core, _, after| Ok(core.states(after))).await else {
        return Ok(());
    };
    let known: BTreeSet<_> = known.into_items().map(|(_, submission)| submission.id).collect();
    let now = Timestamp::from(SystemTime::now());
    for id in &(&(&homed - &known) - others) {
        let home = match registry.home(*id).await {
            Ok(Some(home)) => home,
            Ok(None) | Err(RegistryError::Damaged { .. }) => continue,
            Err(why) => return Err(why),
        };
        if now.since(Timestamp(home.content.create_time())) < HOME_GRACE {
            continue;
        }
        if home.content.home_sub_cluster.is_some_and(|member| *member.id() == **own_id) {
            registry.remove_home(*id, Some(home.version)).await?;
        } else {
            others.insert(*id);
        }
    }
    Ok(())
}

/// At a clean stop. One of a pair stays in, since the other is about to take over.
pub(crate) async fn leave(daemon: &Daemon) {
    let settings = &daemon.settings;
    let Some(Membership { id, registry, .. }) =
        settings.membership.as_ref().filter(|_| settings.availability.is_none())
    else {
        return;
    };
    let unregister = async {
        let record = registry.member(id).await.ok()??;
        let mut own =
            Some(record).filter(|own| own.content.last_start_time() == daemon.started_at.0)?;
        own.content.set_state(SubClusterState::Unregistered);
        registry.amend_member(id, &own).await.ok()
    };
    if timeout(LEAVE_TIMEOUT, unregister).await != Ok(Some(true)) {
        tracing::warn!("could not tell the federation that this member has left");
    }
}
