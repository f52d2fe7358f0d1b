//! A whole cluster in this process, on loopback. Its daemons read ordinary Hadoop files.

mod daemons;
mod site;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use creel_federation::Registry;
use creel_settings::Membership;
use tempfile::TempDir;

use daemons::Daemons;
use site::Site;

#[derive(Debug)]
pub(crate) struct Shape {
    /// A temporary folder if there is none.
    pub(crate) folder: Option<PathBuf>,
    /// Of each sub-cluster, if there are any.
    pub(crate) nodes: u32,
    pub(crate) layout: Layout,
    /// With a timeline server, and aggregated logs.
    pub(crate) has_history: bool,
}

/// With the number of GPUs on each node.
#[derive(Debug)]
pub(crate) enum Layout {
    Single(u32),
    /// Sub-clusters behind a router.
    Federated(Vec<u32>),
}

#[derive(Debug)]
pub(crate) struct LocalCluster {
    /// What clients use: that of the one cluster, or of the router.
    site: Site,
    subclusters: Vec<Site>,
    pub(crate) web_address: String,
    daemons: Daemons,
    temporary: Option<TempDir>,
}

impl LocalCluster {
    /// Returns once every node takes containers.
    pub(crate) async fn start(shape: Shape) -> anyhow::Result<Self> {
        let private = || {
            tempfile::Builder::new()
                .prefix("creel-")
                .permissions(PermissionsExt::from_mode(0o700))
                .tempdir()
        };
        let temporary = shape
            .folder
            .is_none()
            .then(private)
            .transpose()
            .map_err(|why| anyhow!("cannot make a temporary folder: {why}"))?;
        let folder = shape
            .folder
            .as_deref()
            .or(temporary.as_ref().map(TempDir::path))
            .context("no folder")?;
        let most_gpus = match &shape.layout {
            Layout::Single(gpus) => *gpus,
            Layout::Federated(gpus) => gpus.iter().copied().max().unwrap_or(0),
        };
        let mut cluster = Self {
            site: Site::create(&std::path::absolute(folder)?, most_gpus, temporary.is_none())?,
            subclusters: Vec::new(),
            web_address: String::new(),
            daemons: Daemons::default(),
            temporary,
        };
        match Box::pin(cluster.start_daemons(&shape)).await {
            Ok(()) => Ok(cluster),
            Err(cause) => {
                cluster.stop().await;
                Err(cause)
            }
        }
    }

    async fn start_daemons(&mut self, shape: &Shape) -> anyhow::Result<()> {
        if shape.has_history {
            self.daemons.start_history(&mut self.site).await?;
        }
        let Layout::Federated(gpus) = &shape.layout else {
            self.web_address = self.daemons.start_cluster(&self.site, shape, None).await?;
            return Ok(());
        };
        let registry = Registry::in_memory();
        for (number, gpus) in (1..).zip(gpus) {
            let id = format!("sc{number}");
            let (site, membership) =
                (self.site.subcluster(&id, *gpus)?, Membership::new(&id, registry.clone()));
            self.daemons.start_cluster(&site, shape, Some(membership)).await?;
            self.subclusters.push(site);
        }
        self.web_address = self.daemons.start_router(&self.site, registry)?;
        Ok(())
    }

    /// What clients need as `HADOOP_CONF_DIR`.
    pub(crate) fn config_folder(&self) -> &Path {
        &self.site.config_folder
    }

    /// Returns only if a daemon stops by itself.
    pub(crate) async fn failure(&mut self) -> anyhow::Error {
        self.daemons.failure().await
    }

    /// Ends every container, and removes a temporary folder.
    pub(crate) async fn stop(self) {
        self.daemons.stop().await;
        if let Some(folder) = self.temporary.map(TempDir::keep) {
            // The nodes may still be removing parts of it.
            let remove = || creel_fs::remove_tree(&folder);
            if let Err(why) = (0..5).fold(remove(), |outcome, _| outcome.or_else(|_| remove())) {
                tracing::warn!("cannot remove {}: {why}", folder.display());
            }
        }
    }
}
