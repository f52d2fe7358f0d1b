//! `creel run`.

use std::path::{Path, PathBuf};

use anyhow::anyhow;
use creel_client::Job;
use creel_model::{ResourceTypes, Resources};
use creel_settings::ClientSettings;

use crate::arguments::RunOptions;
use crate::local::{Layout, LocalCluster, Shape};
use crate::signals::Signals;

const DEFAULT_MEMORY_MB: u64 = 1024;
const DEFAULT_VCORES: u64 = 1;

pub(crate) async fn run(
    config_folder: Option<PathBuf>,
    options: RunOptions,
    signals: Signals,
) -> anyhow::Result<u8> {
    if let Some(folder) = config_folder {
        return run_on(&folder, options, signals).await;
    }
    let mut cluster = LocalCluster::start(Shape {
        folder: None,
        nodes: 1,
        layout: Layout::Single(count_gpus()),
        has_history: false,
    })
    .await?;
    let folder = cluster.config_folder().to_owned();
    let outcome = tokio::select! {
        outcome = run_on(&folder, options, signals) => outcome,
        cause = cluster.failure() => Err(cause),
    };
    cluster.stop().await;
    outcome
}

async fn run_on(config_folder: &Path, options: RunOptions, signals: Signals) -> anyhow::Result<u8> {
    let settings = ClientSettings::of_folder(config_folder)?;
    let size = read_size(&options.resources, &settings.types)?;
    let job = Job {
        command: with_absolute_program(options.command),
        count: options.count,
        queue: options.queue,
        size,
        is_gang: options.gang,
    };
    Ok(creel_client::run(&settings, &job, signals.status()).await?)
}

fn read_size(flags: &[String], types: &ResourceTypes) -> anyhow::Result<Resources> {
    let mut size: Resources = [DEFAULT_MEMORY_MB, DEFAULT_VCORES].into_iter().collect();
    for item in flags.iter().flat_map(|flag| flag.split(',')) {
        let (name, amount) = item.split_once('=').ok_or_else(|| {
            anyhow!("--resource {item}: write NAME=AMOUNT, such as memory-mb=4Gi")
        })?;
        let (index, amount) =
            types.parse_amount(name, amount).map_err(|why| anyhow!("--resource {item}: {why}"))?;
        size = size.with(index, amount);
    }
    Ok(size)
}

/// A container starts in a folder of its own, where `./script` would not be.
fn with_absolute_program(mut command: Vec<String>) -> Vec<String> {
    if let Some(program) =
        command.first_mut().filter(|program| program.contains('/') && Path::new(program).exists())
        && let Ok(absolute) = std::path::absolute(&program)
    {
        *program = absolute.display().to_string();
    }
    command
}

/// NVIDIA's driver makes one numbered device for each.
fn count_gpus() -> u32 {
    let devices = std::fs::read_dir("/dev").into_iter().flatten().flatten();
    let numbers = devices.filter_map(|device| {
        device.file_name().to_str()?.strip_prefix("nvidia")?.parse::<u32>().ok()
    });
    u32::try_from(numbers.count()).unwrap_or(0)
}
