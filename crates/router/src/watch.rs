//! What a router does unasked: it follows the store, and keeps an eye on each member.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use creel_federation::RegistryError;
use creel_ipc::{CallError, Client};
use creel_model::{Name, Timestamp};
use creel_proto::{self as proto, SubClusterInfo, SubClusterState};
use futures_util::future::join_all;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::{sleep, timeout};

use crate::member::{Health, Member};
use crate::roster::{Entry, Roster};
use crate::{Daemon, now};

const STORE_INTERVAL: Duration = Duration::from_millis(500);
const STAMP_INTERVAL: Duration = Duration::from_secs(10);
const PING_INTERVAL: Duration = Duration::from_millis(500);
/// After this, a submission that has somewhere else to go does not wait for the member.
const OVERDUE_AFTER: Duration = Duration::from_secs(2);
/// Asking takes one of the member's application ids, and a line of Hadoop's log.
const LIMIT_INTERVAL: Duration = Duration::from_secs(5);

impl Daemon {
    fn note_store(&self, outcome: &Result<(), RegistryError>) {
        let trouble = outcome.as_ref().err().map(ToString::to_string);
        match (self.roster.trouble.send_replace(trouble.clone()), trouble) {
            (None, Some(trouble)) => tracing::warn!("taking no submissions: {trouble}"),
            (Some(_), None) => tracing::info!("the federation's store answers again"),
            _ => {}
        }
    }

    /// Says whether it did. The member's next heartbeat brings it back.
    pub(crate) async fn mark_lost(
        &self,
        id: &str,
        is_due: impl Fn(&SubClusterInfo) -> bool,
    ) -> Result<bool, RegistryError> {
        let found = self.registry().member(id).await?;
        let Some(mut record) = found.filter(|record| is_due(&record.content)) else {
            return Ok(false);
        };
        record.content.set_state(SubClusterState::Lost);
        let is_marked = self.registry().amend_member(id, &record).await?;
        if is_marked {
            tracing::warn!("member {id} is marked as lost, and is no longer asked");
        }
        self.roster.refresh().await?;
        Ok(is_marked)
    }
}

/// It outlasts any outage of ZooKeeper.
pub(crate) async fn await_store(daemon: &Daemon) -> Result<(), RegistryError> {
    loop {
        let opened = async {
            daemon.registry().open().await?;
            daemon.ids.renew_stamp(daemon.registry()).await?;
            daemon.roster.refresh().await.map(drop)
        };
        match opened.await {
            Err(why) if !why.is_passing() => return Err(why),
            Ok(()) => break,
            passing => daemon.note_store(&passing),
        }
        sleep(STORE_INTERVAL).await;
    }
    // Limits may have changed while no router ran.
    let roster = daemon.roster.current();
    let learnt = join_all(roster.in_use().map(|entry| daemon.learn_limit(&entry.member)));
    let _ = timeout(OVERDUE_AFTER, learnt).await;
    Ok(())
}

pub(crate) async fn follow_store(daemon: &Arc<Daemon>) -> Infallible {
    let (mut watchers, mut renewed_at) = (Watchers::default(), Instant::now());
    loop {
        watchers.match_up(daemon, &daemon.roster.current());
        sleep(STORE_INTERVAL).await;
        let round = async {
            if renewed_at.elapsed() >= STAMP_INTERVAL {
                daemon.ids.renew_stamp(daemon.registry()).await?;
                renewed_at = Instant::now();
            }
            let roster = daemon.roster.refresh().await?;
            expire(daemon, &roster).await
        };
        daemon.note_store(&round.await);
    }
}

async fn expire(daemon: &Daemon, roster: &Roster) -> Result<(), RegistryError> {
    let Some(expiry) = daemon.settings.member_expiry else { return Ok(()) };
    let is_due =
        |record: &SubClusterInfo| now().since(Timestamp(record.last_heart_beat())) > expiry;
    for Entry { member, record, .. } in roster.in_use() {
        let is_gone = member.health.borrow().is_gone();
        if is_gone && is_due(record) {
            daemon.mark_lost(&member.id, is_due).await?;
        }
    }
    Ok(())
}

/// A task for each member in use. They end when this is dropped.
#[derive(Default)]
struct Watchers {
    tasks: JoinSet<Infallible>,
    watched: BTreeMap<Name, (Arc<Member>, AbortHandle)>,
}

impl Watchers {
    fn match_up(&mut self, daemon: &Arc<Daemon>, roster: &Roster) {
        self.watched.retain(|id, (member, task)| {
            let is_current =
                |entry: &Entry| entry.is_in_use() && Arc::ptr_eq(&entry.member, member);
            let stays = roster.0.get(id).is_some_and(is_current);
            if !stays {
                task.abort();
            }
            stays
        });
        while self.tasks.try_join_next().is_some() {}
        for Entry { member, .. } in roster.in_use() {
            self.watched.entry(member.id.clone()).or_insert_with(|| {
                let task = self.tasks.spawn(watch(Arc::clone(daemon), Arc::clone(member)));
                (Arc::clone(member), task)
            });
        }
    }
}

async fn watch(daemon: Arc<Daemon>, member: Arc<Member>) -> Infallible {
    let mut client = member.client(&daemon.settings.user);
    // The limit follows the largest node, so a change in the nodes is a reason to ask again.
    let mut learnt: Option<(proto::GetClusterMetricsResponse, Instant)> = None;
    loop {
        match ping(&daemon, &member, &mut client).await {
            Some(nodes)
                if learnt
                    .is_some_and(|(then, at)| then == nodes && at.elapsed() < LIMIT_INTERVAL) => {}
            Some(nodes) => {
                learnt = daemon.learn_limit(&member).await.ok().map(|()| (nodes, Instant::now()));
            }
            None => learnt = None,
        }
        sleep(PING_INTERVAL).await;
    }
}

/// It always has the whole deadline, so a member that is merely slow comes back into use.
async fn ping(
    daemon: &Daemon,
    member: &Member,
    client: &mut Client,
) -> Option<proto::GetClusterMetricsResponse> {
    let before = member.health.borrow().clone();
    let call = client.call(proto::GetClusterMetrics, &proto::GetClusterMetricsRequest {});
    let mut call = pin!(timeout(daemon.settings.member_timeout, call));
    let outcome = if let Ok(outcome) = timeout(OVERDUE_AFTER, &mut call).await {
        outcome
    } else {
        if before != Health::Hung {
            member.health.send_replace(Health::Overdue);
        }
        call.await
    };
    let health = match &outcome {
        Ok(Ok(_)) => Health::Answering,
        Ok(Err(CallError::Unanswered { address, cause, .. })) => {
            Health::Down(format!("does not answer at {address}: {cause}"))
        }
        Ok(Err(CallError::Refused(refusal))) => {
            Health::Down(format!("refuses the router: {refusal}"))
        }
        Err(_) => Health::Hung,
    };
    match (before.trouble(), health.trouble()) {
        (None, Some(trouble)) => tracing::warn!("member {} {trouble}", member.id),
        (Some(_), None) => tracing::info!("member {} answers again", member.id),
        _ => {}
    }
    member.health.send_replace(health);
    outcome.ok()?.ok()
}
