//! The ResourceManager's beans.

mod queues;

use std::sync::Arc;

use axum::extract::State;
use creel_web::jmx::Beans;
use creel_web::{Query, WebResult};

use crate::Daemon;

pub(crate) async fn beans(State(daemon): State<Arc<Daemon>>, query: Query) -> WebResult {
    let mut beans = Beans::new("ResourceManager", &query)?;
    if !queues::NAMES.iter().any(|name| beans.may_want(name)) {
        return beans.answer();
    }
    let with_users = daemon.settings.core.keeps_user_metrics;
    let answer = daemon.with_queues(move |all| {
        queues::offer(&mut beans, all, with_users);
        beans.answer()
    });
    answer.await?
}
