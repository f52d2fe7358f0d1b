use std::ffi::OsString;
use std::path::PathBuf;

use clap::{ArgAction, Args, CommandFactory, Parser, Subcommand, ValueEnum, value_parser};
use creel_model::ApplicationId;
use tracing::Level;

use crate::logs::LogsOptions;
use crate::routeradmin::RouterAdminOptions;
use crate::usage::UsageOptions;

/// Apache Hadoop YARN, as one binary.
#[derive(Debug, Parser)]
#[command(name = "creel", version)]
pub(crate) struct Arguments {
    /// The folder with yarn-site.xml and Hadoop's other files [default: $HADOOP_CONF_DIR]
    #[arg(long, global = true, value_name = "DIR")]
    #[expect(clippy::doc_markdown, reason = "this is the help text")]
    pub(crate) config: Option<PathBuf>,

    /// error, warn, info or debug [default: info for a daemon, warn beside a command]
    #[arg(long, global = true, value_name = "LEVEL", env = "CREEL_LOG")]
    log_level: Option<Level>,

    #[command(subcommand)]
    pub(crate) command: Command,
}

#[derive(Debug, Subcommand)]
pub(crate) enum Command {
    /// Run a command in containers, print their output, and return their status
    ///
    /// With no configuration, a private cluster is started for it. Ctrl-C kills the application.
    #[command(
        after_help = "Each container has CREEL_INDEX (from 0) and CREEL_COUNT in its environment.\n\n\
        Examples:\n  creel run -n 4 -- hostname\n  \
        creel run -n 2 --gang --resource memory-mb=4Gi --resource yarn.io/gpu=1 -- sh -c 'echo $CREEL_INDEX'"
    )]
    Run(RunOptions),

    /// Start a whole cluster on loopback, with no configuration
    #[command(
        after_help = "Examples:\n  creel up --nodes 3\n  creel up --subclusters 2 --gpus 0,4\n  creel up -- spark-submit --master yarn job.py"
    )]
    Up(UpOptions),

    /// Say why an application waits, who is in its way, and which setting would let it go on
    #[command(after_help = "Example:\n  creel why application_1766671200000_0042")]
    Why(WhyOptions),

    /// Print an application's logs, whether it runs or has ended
    ///
    /// It takes the flags of `yarn logs`, with one dash or two.
    #[command(after_help = "Examples:\n  creel logs application_1766671200000_0042 --follow\n  \
        creel logs -applicationId application_1766671200000_0042 -am -1 -log_files stderr -size -4096")]
    Logs(Box<LogsOptions>),

    /// Show GPU-hours, vcore-hours and GiB-hours: allocated, preempted, and really used
    #[command(after_help = "Examples:\n  creel usage --since 7d --by queue\n  \
        creel usage --since 2030-01-01 --until 2030-02-01 --csv > january.csv")]
    Usage(UsageOptions),

    /// Show what the daemons would make of a site's files, and exit 1 if one would not start
    #[command(
        after_help = "Examples:\n  creel --config /etc/hadoop/conf check\n  creel check nodemanager --json"
    )]
    Check(CheckOptions),

    /// Back up, move or mend the ResourceManager's stored state
    #[command(
        subcommand,
        after_help = "Examples:\n  creel state export backup.db\n  creel --config /etc/creel-zk state import backup.db"
    )]
    State(crate::state::StateCommand),

    /// List and change a federation's members and policies
    ///
    /// It takes the flags of `yarn routeradmin`, with one dash or two.
    #[command(
        name = "routeradmin",
        after_help = "Examples:\n  creel routeradmin -getSubClusters\n  \
        creel routeradmin -policy -s 'root.etl;east:0.7,west:0.3'\n  \
        creel routeradmin -policy -s root.adhoc --kind load"
    )]
    RouterAdmin(Box<RouterAdminOptions>),

    /// Run the ResourceManager in the foreground
    #[command(name = "resourcemanager")]
    ResourceManager,

    /// Run a NodeManager in the foreground
    #[command(name = "nodemanager")]
    NodeManager,

    /// Run the server of history and usage in the foreground
    #[command(name = "timelineserver")]
    TimelineServer,

    /// Run a federation's router in the foreground
    Router,
}

#[derive(Debug, Args)]
pub(crate) struct RunOptions {
    /// How many containers to run it in
    #[arg(short = 'n', long, default_value_t = 1, value_name = "N", value_parser = value_parser!(u32).range(1..=1_000_000))]
    pub(crate) count: u32,

    /// The queue to submit to
    #[arg(long, default_value = "default")]
    pub(crate) queue: String,

    /// Start all the containers together or none, and end them all if one fails
    #[arg(long)]
    pub(crate) gang: bool,

    /// What each container needs of a resource; repeat it for several [default: memory-mb=1024, vcores=1]
    #[arg(long = "resource", value_name = "NAME=AMOUNT")]
    pub(crate) resources: Vec<String>,

    /// The program and its arguments. No shell reads them
    #[arg(required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<String>,
}

#[derive(Debug, Args)]
pub(crate) struct UpOptions {
    /// Keep the configuration, state and logs here [default: a temporary folder, removed at the end]
    #[arg(long)]
    pub(crate) dir: Option<PathBuf>,

    /// Start this many clusters behind a router, with no ZooKeeper
    #[arg(long, value_name = "N", value_parser = value_parser!(u8).range(1..=100))]
    pub(crate) subclusters: Option<u8>,

    /// How many nodes to start, in each sub-cluster if there are any
    #[arg(long, default_value_t = 1, value_name = "N", value_parser = value_parser!(u32).range(1..=1000))]
    pub(crate) nodes: u32,

    /// How many GPUs each node offers. They are counted, and need not exist. A list such as 0,2 is by sub-cluster
    #[arg(long, default_value = "0", value_name = "N", value_delimiter = ',', action = ArgAction::Set)]
    pub(crate) gpus: Vec<u32>,

    /// Run this against the cluster, then stop, and return its status
    #[arg(trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

#[derive(Debug, Args)]
pub(crate) struct WhyOptions {
    /// The application's id
    pub(crate) application: ApplicationId,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Debug, Args)]
pub(crate) struct CheckOptions {
    /// The daemon whose verdict is the exit status
    #[arg(default_value = "resourcemanager")]
    pub(crate) daemon: Daemon,

    /// Print JSON
    #[arg(long)]
    pub(crate) json: bool,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
#[value(rename_all = "lower")]
pub(crate) enum Daemon {
    ResourceManager,
    NodeManager,
    TimelineServer,
    Router,
}

/// Hadoop's commands write their long flags with one dash.
fn double_dashes(words: &mut [OsString]) {
    let takes_value = |word: &OsString| word == "--config" || word == "--log-level";
    let is_name = |index: &usize| {
        !words[*index].as_encoded_bytes().starts_with(b"-") && !takes_value(&words[index - 1])
    };
    let is_hadoops = |index: &usize| words[*index] == "logs" || words[*index] == "routeradmin";
    let Some(index) = (1..words.len()).find(is_name).filter(is_hadoops) else {
        return;
    };
    let program = Arguments::command();
    let flags =
        program.find_subcommand(&words[index]).into_iter().flat_map(clap::Command::get_arguments);
    let names: Vec<_> = flags
        .flat_map(|flag| flag.get_all_aliases().into_iter().flatten().chain(flag.get_long()))
        .chain(["help"])
        .collect();
    for word in &mut words[index..] {
        if let Some(name) = word
            .to_str()
            .and_then(|word| word.strip_prefix('-'))
            .filter(|name| names.contains(name))
        {
            *word = format!("--{name}").into();
        }
    }
}

impl Arguments {
    pub(crate) fn of(mut words: Vec<OsString>) -> Self {
        double_dashes(&mut words);
        Self::parse_from(words)
    }

    pub(crate) fn config_folder(&self) -> Option<PathBuf> {
        let named_by = |variable| {
            std::env::var_os(variable).filter(|folder| !folder.is_empty()).map(PathBuf::from)
        };
        self.config
            .clone()
            .or_else(|| named_by("HADOOP_CONF_DIR"))
            .or_else(|| named_by("YARN_CONF_DIR"))
    }

    pub(crate) fn log_level(&self) -> Level {
        self.log_level.unwrap_or(match &self.command {
            Command::Run(_) => Level::WARN,
            Command::Up(options) if !options.command.is_empty() => Level::WARN,
            _ => Level::INFO,
        })
    }
}
