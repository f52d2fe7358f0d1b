//! The router's own figures. No member is asked, so they are there when members are not.

use std::sync::atomic::Ordering::Relaxed;

use axum::extract::State;
use creel_model::Timestamp;
use creel_web::jmx::Beans;
use creel_web::metrics::{Metrics, counter, gauge};
use creel_web::{Query, WebResult};

use super::Shared;
use crate::now;
use crate::roster::Entry;

pub(super) async fn metrics(State(daemon): Shared) -> WebResult {
    let mut metrics = Metrics::new("router", daemon.started_at, &daemon.traffic.figures());
    let is_store_up = daemon.roster.trouble.borrow().is_none();
    let counts = [
        (
            gauge("creel_router_store_up", "Whether the federation's store answers"),
            is_store_up.into(),
        ),
        (
            counter("creel_router_partial_answers", "Answers that lacked a member's part"),
            daemon.partial_answers.load(Relaxed),
        ),
        (
            counter("creel_router_unplaced_submissions", "Submissions that were sent to no member"),
            daemon.unplaced.load(Relaxed),
        ),
    ];
    for (metric, count) in counts {
        metrics.count(metric, &[], count);
    }
    for entry in daemon.roster.current().0.values() {
        add_member(&mut metrics, entry);
    }
    metrics.answer()
}

fn add_member(metrics: &mut Metrics, entry: &Entry) {
    let (member, labels) = (&entry.member, &[("member", &*entry.member.id)]);
    let is_up = entry.is_in_use() && member.health.borrow().trouble().is_none();
    let counts = [
        (
            gauge("creel_router_member_registered", "Whether the member is in the federation"),
            entry.is_in_use().into(),
        ),
        (
            gauge("creel_router_member_up", "Whether it is in, and answers this router"),
            is_up.into(),
        ),
        (
            counter("creel_router_submissions", "Submissions that the member took"),
            member.submissions.load(Relaxed),
        ),
    ];
    for (metric, count) in counts {
        metrics.count(metric, labels, count);
    }
    let age =
        gauge("creel_router_member_heartbeat_age_seconds", "Since it last wrote to the store");
    metrics.time(age, labels, now().since(Timestamp(entry.record.last_heart_beat())));
}

pub(super) async fn beans(State(daemon): Shared, query: Query) -> WebResult {
    let mut beans = Beans::new("Router", &query)?;
    beans.offer_traffic(&daemon.traffic.figures());
    beans.answer()
}
