//! What REST and RPC both read of the past.

use creel_model::{ApplicationId, AttemptId, ContainerId};
use creel_timeline::{Application, Attempt, Container};

use crate::Daemon;
use crate::store::applications::{self, Filter};
use crate::store::{Connection, Error, Outcome, containers};
use crate::viewer::Viewer;

/// Of one attempt, the newest.
pub(crate) const MAX_CONTAINERS: usize = 100_000;

/// With its latest attempt.
pub(crate) type Report = (Application, Option<Attempt>);

fn complete(
    connection: &mut Connection,
    viewer: &Viewer,
    application: Application,
) -> Outcome<Report> {
    let attempt = applications::attempts(connection, viewer, application.id)?.pop();
    Ok((application, attempt))
}

impl Daemon {
    /// Reads what only those who may view an application may.
    pub(crate) async fn view<T: Send + 'static>(
        &self,
        viewer: Viewer,
        id: ApplicationId,
        read: impl FnOnce(&mut Connection, &Viewer, Application) -> Outcome<T> + Send + 'static,
    ) -> Outcome<T> {
        let checked = move |connection: &mut Connection| {
            let application = applications::get(connection, &viewer, id)?;
            read(connection, &viewer, application)
        };
        self.store.read(checked).await
    }

    pub(crate) async fn application(&self, viewer: Viewer, id: ApplicationId) -> Outcome<Report> {
        self.view(viewer, id, complete).await
    }

    pub(crate) async fn applications(
        &self,
        viewer: Viewer,
        filter: Filter,
    ) -> Outcome<Vec<Report>> {
        let read = move |connection: &mut Connection| {
            let found = applications::list(connection, &viewer, &filter)?.into_iter();
            found.map(|application| complete(connection, &viewer, application)).collect()
        };
        self.store.read(read).await
    }

    pub(crate) async fn attempts(
        &self,
        viewer: Viewer,
        id: ApplicationId,
    ) -> Outcome<Vec<Attempt>> {
        self.view(viewer, id, move |connection, viewer, _| {
            applications::attempts(connection, viewer, id)
        })
        .await
    }

    pub(crate) async fn attempt(&self, viewer: Viewer, id: AttemptId) -> Outcome<Attempt> {
        self.view(viewer, id.application, move |connection, _, _| {
            applications::attempt(connection, id)
        })
        .await
    }

    /// Newest first, from one on, with their application's user.
    pub(crate) async fn containers(
        &self,
        viewer: Viewer,
        id: AttemptId,
        (from, limit): (Option<ContainerId>, usize),
    ) -> Outcome<(String, Vec<(ContainerId, Container)>)> {
        let read = move |connection: &mut Connection, _: &Viewer, application: Application| {
            Ok((
                application.user,
                containers::page(connection, Some(id), from, limit.min(MAX_CONTAINERS))?,
            ))
        };
        self.view(viewer, id.application, read).await
    }

    pub(crate) async fn container(
        &self,
        viewer: Viewer,
        id: ContainerId,
    ) -> Outcome<(String, Container)> {
        let read = move |connection: &mut Connection, _: &Viewer, application: Application| {
            let absent = || Error::NotFound(format!("History has no record of {id}"));
            Ok((application.user, containers::find(connection, id)?.ok_or_else(absent)?))
        };
        self.view(viewer, id.application(), read).await
    }

    pub(crate) fn log_url(&self, id: ContainerId, container: &Container, user: &str) -> String {
        let (node, user) = (container.node(), creel_web::path_segment(user));
        format!("{}/applicationhistory/logs/{node}/{id}/{id}/{user}", self.base_url)
    }
}
