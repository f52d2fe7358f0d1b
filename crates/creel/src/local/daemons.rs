//! The daemons of a local cluster, as tasks.

use anyhow::anyhow;
use creel_config::Config;
use creel_federation::Registry;
use creel_settings::audit::{self, Role};
use creel_settings::{HistorySettings, Membership, NodeSettings, RmSettings, RouterSettings};
use tokio::sync::{oneshot, watch};
use tokio::task::JoinSet;

use super::Shape;
use super::site::{self, Site};

/// Daemons that are stopped together.
#[derive(Debug, Default)]
struct Group {
    daemons: JoinSet<anyhow::Result<()>>,
    stop: watch::Sender<()>,
}

impl Group {
    fn stop_signal(&self) -> impl Future<Output = ()> + use<> {
        let mut stop = self.stop.subscribe();
        async move { drop(stop.changed().await) }
    }

    async fn failure(&mut self) -> anyhow::Error {
        match self.daemons.join_next().await {
            Some(Ok(Err(cause))) => cause,
            Some(_) => anyhow!("a daemon of the local cluster has stopped"),
            None => std::future::pending().await,
        }
    }

    async fn stop(self) {
        drop(self.stop);
        self.daemons.join_all().await;
    }
}

#[derive(Debug, Default)]
pub(super) struct Daemons {
    history: Group,
    managers: Group,
    nodes: Group,
    router: Group,
}

impl Daemons {
    pub(super) async fn start_history(&mut self, site: &mut Site) -> anyhow::Result<()> {
        let settings = HistorySettings::read(&site.load(HistorySettings::load)?)?;
        let server = creel_history::Server::open(settings).await?;
        site.publish_history(server.settings())?;
        let stop = self.history.stop_signal();
        self.history.daemons.spawn(async {
            server.run(stop).await;
            Ok(())
        });
        Ok(())
    }

    /// A ResourceManager and its nodes. Returns its web address.
    pub(super) async fn start_cluster(
        &mut self,
        site: &Site,
        shape: &Shape,
        membership: Option<Membership>,
    ) -> anyhow::Result<String> {
        let mut config = site.load(RmSettings::load)?;
        // Only here: a Java client that saw it would need the timeline client's jars.
        for key in ["yarn.timeline-service.enabled", "yarn.system-metrics-publisher.enabled"] {
            config.set(key, Some(&shape.has_history.to_string()));
        }
        let settings = RmSettings { membership, ..RmSettings::read(&config)? };
        let server = creel_rm::Server::open(settings).await?;
        if shape.folder.is_some() {
            report_queue_warnings(&config);
        }
        site.publish(server.settings())?;
        let (web_address, stop) = (server.settings().web.to_string(), self.managers.stop_signal());
        self.managers.daemons.spawn(async { Ok(server.run(stop).await?) });
        self.start_nodes(site, shape.nodes).await?;
        Ok(web_address)
    }

    async fn start_nodes(&mut self, site: &Site, count: u32) -> anyhow::Result<()> {
        let mut config = site.load(NodeSettings::load)?;
        for number in 1..=count {
            site.individualize_node(&mut config, number);
            let server = creel_node::Server::open(NodeSettings::read(&config)?)?;
            let (stop, (ready, is_ready)) = (self.nodes.stop_signal(), oneshot::channel());
            self.nodes
                .daemons
                .spawn(async { Ok(server.run(stop, || ready.send(()).unwrap_or(())).await?) });
            if is_ready.await.is_err() {
                return Err(self.failure().await);
            }
        }
        Ok(())
    }

    /// Returns its web address.
    pub(super) fn start_router(
        &mut self,
        site: &Site,
        registry: Registry,
    ) -> anyhow::Result<String> {
        let mut config = site.load(RouterSettings::load)?;
        Site::give_router_any_ports(&mut config);
        let server = creel_router::Server::open(RouterSettings::over(registry, &config)?)?;
        site.publish_router(server.settings())?;
        let (web_address, stop) = (server.settings().web.to_string(), self.router.stop_signal());
        self.router.daemons.spawn(async { Ok(server.run(stop).await?) });
        Ok(web_address)
    }

    pub(super) async fn stop(self) {
        for group in [self.router, self.nodes, self.managers, self.history] {
            group.stop().await;
        }
    }

    pub(super) async fn failure(&mut self) -> anyhow::Error {
        tokio::select! {
            cause = self.managers.failure() => cause,
            cause = self.nodes.failure() => cause,
            cause = self.history.failure() => cause,
            cause = self.router.failure() => cause,
        }
    }
}

/// The queue file is the one that a user may edit.
fn report_queue_warnings(config: &Config) {
    for warning in audit::warnings(config, Role::ResourceManager)
        .iter()
        .filter(|warning| warning.contains(site::QUEUE_FILE))
    {
        tracing::warn!("{warning}");
    }
}
