//! `creel state`.

use std::io::{self, Write};
use std::path::{Path, PathBuf};

use clap::Subcommand;
use creel_rm::state;
use creel_settings::RmSettings;

use crate::daemons::load_config;

#[derive(Debug, Subcommand)]
pub(crate) enum StateCommand {
    /// Copy it to a new file, which holds secrets. The ResourceManager may be running
    Export { file: PathBuf },
    /// Put such a copy into the store that the configuration names
    Import {
        file: PathBuf,
        /// Drop the applications that the store has
        #[arg(long)]
        replace: bool,
    },
    /// Rename a record that stops start-up, with the rest of its application
    SetAside {
        /// Its path, as the ResourceManager printed it
        record: String,
    },
}

pub(crate) async fn state(folder: &Path, command: StateCommand) -> anyhow::Result<u8> {
    let settings = RmSettings::read(&load_config(folder, RmSettings::load)?)?;
    let report = match command {
        StateCommand::Export { file } => {
            format!("Exported {} applications.", state::export(&settings, &file).await?)
        }
        StateCommand::Import { file, replace } => {
            format!("Imported {} applications.", state::import(&settings, &file, replace).await?)
        }
        StateCommand::SetAside { record } => {
            format!("It is kept as {}.", state::set_aside(&settings, &record).await?)
        }
    };
    writeln!(io::stdout(), "{report}")?;
    Ok(0)
}
