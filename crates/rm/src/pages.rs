//! Plain tables at the addresses of Hadoop's pages.

use std::sync::Arc;

use axum::Router;
use axum::extract::{Path, State};
use axum::response::{Redirect, Response};
use axum::routing::get;
use creel_model::{ResourceTypes, Resources};
use creel_rm_core::{ApplicationFilter, ApplicationView};
use creel_web::{WebResult, container_log_url, parse_id};
use maud::{Markup, html};

use crate::callers::Reader;
use crate::queue_view::Queues;
use crate::{Daemon, Shared, times};

const MOST_APPLICATIONS: usize = 200;

pub(crate) fn routes() -> Router<Arc<Daemon>> {
    Router::new()
        .route("/", get(|| async { Redirect::temporary("/cluster") }))
        .route("/cluster", get(applications))
        .route("/cluster/", get(applications))
        .route("/cluster/apps", get(applications))
        .route("/cluster/app/{app}", get(application))
        .route("/cluster/scheduler", get(queues))
        .route("/cluster/nodes", get(nodes))
}

fn page(title: &str, content: &Markup) -> Response {
    let whole = html! {
        nav {
            a href="/cluster" { "Applications" }
            a href="/cluster/scheduler" { "Queues" }
            a href="/cluster/nodes" { "Nodes" }
        }
        (content)
    };
    creel_web::page(title, &whole)
}

fn table(headings: &[&str], rows: &Markup) -> Markup {
    html! { table { tr { @for heading in headings { th { (heading) } } } (rows) } }
}

fn held(view: &ApplicationView, types: &ResourceTypes) -> String {
    view.usage.as_ref().map(|usage| types.describe(&usage.total().used.amount)).unwrap_or_default()
}

async fn applications(State(daemon): Shared, Reader(caller): Reader) -> WebResult {
    let turn = daemon.reading_turn().await?;
    let views = daemon.applications(caller, ApplicationFilter::default()).await?;
    let answer = turn.run(move || {
        let rows = html! {
            @for view in views.into_items().rev().take(MOST_APPLICATIONS) {
                @let submission = &view.record.submission;
                tr {
                    td { a href={ "/cluster/app/" (submission.id) } { (submission.id) } }
                    td { (submission.name) } td { (submission.user) } td { (view.record.queue) }
                    td { (view.state.name()) } td { (held(&view, daemon.types())) }
                }
            }
        };
        let headings = ["Application", "Name", "User", "Queue", "State", "Holds"];
        page(
            "Applications",
            &html! { p { "The newest " (MOST_APPLICATIONS) "." } (table(&headings, &rows)) },
        )
    });
    Ok(answer.await?)
}

async fn application(
    State(daemon): Shared,
    Reader(caller): Reader,
    Path(id): Path<String>,
) -> WebResult {
    let id = parse_id(&id)?;
    let view = daemon.application(caller.clone(), id).await?;
    let why = daemon.view(caller, id, move |core, now| core.explain(now, id)).await;
    let (record, submission) = (&view.record, &view.record.submission);
    let facts = [
        ("Name", submission.name.clone()),
        ("Type", submission.kind.clone()),
        ("User", submission.user.to_string()),
        ("Queue", record.queue.to_string()),
        ("State", view.state.name().to_owned()),
        ("Final status", view.final_status().name().to_owned()),
        ("Submitted", times::format(record.submitted_at).unwrap_or_default()),
        ("Holds", held(&view, daemon.types())),
        ("Containers preempted", view.preempted.containers.to_string()),
    ];
    let content = html! {
        p { (why.map_or_else(|refusal| refusal.to_string(), |why| why.summary)) }
        table { @for (name, value) in facts { tr { th { (name) } td { (value) } } } }
        @if let Some(master) = view.attempt.as_ref().and_then(|attempt| attempt.record.master.as_ref()) {
            nav {
                a href={ (creel_web::proxy::path(id)) "/" } { "The master's page" }
                a href=(container_log_url(&master.node.http_address(), master.id, &submission.user)) { "Its logs" }
            }
        }
    };
    Ok(page(&id.to_string(), &content))
}

async fn queues(State(daemon): Shared) -> WebResult {
    let describe = |queues: &Queues| {
        let amount = |amounts: &Resources| queues.types().describe(amounts);
        let rows = html! {
            @for queue in queues.tree().iter() {
                @for partition in queues.figures.partitions_of(queue) {
                    @let share = queues.figures.queue(queue.id, partition).entitlement;
                    @let usage = queues.of(queue).all.within(partition);
                    tr {
                        td { (queue.path) } td { (partition.label()) }
                        td { (amount(&share.guaranteed)) } td { (amount(&share.maximum)) }
                        td { (amount(&usage.used.amount)) } td { (amount(&usage.pending.amount)) }
                    }
                }
            }
        };
        page("Queues", &table(&["Queue", "Label", "Guarantee", "Maximum", "Used", "Wanted"], &rows))
    };
    Ok(daemon.with_queues(describe).await?)
}

async fn nodes(State(daemon): Shared) -> WebResult {
    let turn = daemon.reading_turn().await?;
    let views = daemon.owner.call(|core, _| core.nodes(|_| true)).await?;
    let answer = turn.run(move || {
        let rows = html! {
            @for view in views {
                tr {
                    td { (view.info.id) } td { (view.state.name()) } td { (view.partition.label()) }
                    td { (daemon.types().describe(&view.capacity)) }
                    td { (daemon.types().describe(&view.used)) } td { (view.health.report) }
                }
            }
        };
        page("Nodes", &table(&["Node", "State", "Label", "Size", "Used", "Health"], &rows))
    });
    Ok(answer.await?)
}
