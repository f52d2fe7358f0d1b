//! One daemon in the foreground, from a site's files.

use std::path::PathBuf;

use anyhow::Context;
use creel_config::{Config, ConfigError, Environment};
use creel_settings::audit::{self, Role};
use creel_settings::{NodeSettings, RmSettings};

use crate::signals::Signals;

fn load<T>(
    folder: Option<PathBuf>,
    files: &[&str],
    role: Role,
    read: fn(&Config) -> Result<T, ConfigError>,
) -> anyhow::Result<T> {
    let folder = folder
        .context("no configuration: give --config DIR or set HADOOP_CONF_DIR, or try `creel up`")?;
    let folder = std::path::absolute(folder)?;
    let mut environment = Environment::of_this_process();
    // Containers find the site's files through it, as they do after `yarn --config`.
    environment.variables.insert("HADOOP_CONF_DIR".to_owned(), folder.display().to_string());
    let config = Config::load(&folder, files, environment)?;
    let settings = read(&config)?;
    for warning in audit::warnings(&config, role) {
        tracing::warn!("{warning}");
    }
    Ok(settings)
}

pub(crate) async fn resource_manager(
    folder: Option<PathBuf>,
    signals: Signals,
) -> anyhow::Result<u8> {
    let settings = load(folder, RmSettings::FILES, Role::ResourceManager, RmSettings::read)?;
    creel_rm::Server::open(settings)?.run(signals.stop()).await?;
    Ok(0)
}

pub(crate) async fn node_manager(folder: Option<PathBuf>, signals: Signals) -> anyhow::Result<u8> {
    let settings = load(folder, NodeSettings::FILES, Role::Node, NodeSettings::read)?;
    creel_node::Server::open(settings)?.run(signals.stop(), || {}).await?;
    Ok(0)
}
