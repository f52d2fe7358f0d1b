//! The binary: arguments in, a daemon or a client command out.

mod arguments;
mod check;
mod daemons;
mod local;
mod logs;
mod routeradmin;
mod run;
mod signals;
mod state;
mod up;
mod usage;
mod why;

use std::ffi::OsString;
use std::io::Write;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use creel_node::supervisor;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::layer::{Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::arguments::{Arguments, Command};

/// The C library's took a quarter of a busy ResourceManager's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Folders that are still being removed then are cleared out at the next start.
const BACKGROUND_WORK_TIMEOUT: Duration = Duration::from_secs(1);

fn main() -> ExitCode {
    // There is a supervisor for each container, so it starts no runtime and parses no flags.
    let words: Vec<OsString> = std::env::args_os().collect();
    if words.get(1).is_some_and(|word| word == supervisor::COMMAND) {
        return supervisor::main(&words[2..]);
    }
    let arguments = Arguments::of(words);
    let lines = tracing_subscriber::fmt::layer()
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false);
    // That library logs each try at connecting, and we log what comes of them.
    let without_chatter = Targets::new()
        .with_default(LevelFilter::TRACE)
        .with_target("zookeeper_client", LevelFilter::ERROR);
    let level = creel_web::log_level::filter(arguments.log_level());
    tracing_subscriber::registry().with(level).with(lines.with_filter(without_chatter)).init();
    allow_many_connections();
    match execute(arguments) {
        Ok(status) => ExitCode::from(status),
        Err(error) => {
            complain(&creel_client::printable(&error.to_string()));
            ExitCode::FAILURE
        }
    }
}

fn complain(text: &str) {
    let _ = writeln!(std::io::stderr(), "creel: {text}");
}

fn execute(arguments: Arguments) -> anyhow::Result<u8> {
    let runtime = tokio::runtime::Runtime::new()?;
    let outcome = runtime.block_on(async {
        let signals = signals::Signals::catch;
        let folder = arguments.config_folder();
        let site = || {
            folder.as_deref().context(
                "no configuration: give --config DIR or set HADOOP_CONF_DIR, or try `creel up`",
            )
        };
        match arguments.command {
            Command::ResourceManager => daemons::resource_manager(site()?, signals()?).await,
            Command::NodeManager => daemons::node_manager(site()?, signals()?).await,
            Command::TimelineServer => daemons::timeline_server(site()?, signals()?).await,
            Command::Router => daemons::router(site()?, signals()?).await,
            Command::RouterAdmin(options) => routeradmin::router_admin(site()?, &options).await,
            Command::Logs(options) => Ok(logs::logs(site()?, *options).await),
            Command::Usage(options) => usage::usage(site()?, &options).await,
            Command::State(command) => state::state(site()?, command).await,
            Command::Check(options) => check::check(site()?, &options),
            Command::Why(options) => why::why(site()?, &options).await,
            Command::Up(_) if arguments.config.is_some() => {
                anyhow::bail!(
                    "`creel up` writes its own configuration, so it takes --dir, not --config"
                )
            }
            Command::Up(options) => up::up(options, signals()?).await,
            Command::Run(options) => run::run(folder, options, signals()?).await,
        }
    });
    runtime.shutdown_timeout(BACKGROUND_WORK_TIMEOUT);
    outcome
}

/// The usual soft limit of 1,024 descriptors is less than one for each node.
fn allow_many_connections() {
    const WANTED: u64 = 1 << 20;
    let limit = getrlimit(Resource::Nofile);
    let current =
        limit.current.max(Some(limit.maximum.map_or(WANTED, |maximum| maximum.min(WANTED))));
    if let Err(why) = setrlimit(Resource::Nofile, Rlimit { current, ..limit }) {
        tracing::warn!("cannot raise the limit on open files: {why}");
    }
}
