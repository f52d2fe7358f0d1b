//! `creel logs`.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use creel_client::{LogsError, LogsRequest, Task, printable};
use creel_model::{ApplicationId, AttemptId, ContainerId};
use creel_settings::ClientSettings;
use regex_lite::Regex;

/// What `yarn logs` exits with.
const FAILURE_STATUS: u8 = 255;

#[derive(Debug, Args)]
#[expect(clippy::struct_excessive_bools, reason = "they are flags")]
pub(crate) struct LogsOptions {
    /// The application's id, or that of one of its attempts or containers
    #[arg(required_unless_present_any = ["application", "attempt", "container"])]
    id: Option<String>,

    /// The application, if no id is given by itself
    #[arg(long = "applicationId", value_name = "ID")]
    application: Option<ApplicationId>,

    /// Only this attempt's containers
    #[arg(long = "applicationAttemptId", value_name = "ID")]
    attempt: Option<AttemptId>,

    /// Only this container
    #[arg(long = "containerId", value_name = "ID")]
    container: Option<ContainerId>,

    /// Only masters: attempts' numbers, -1 for the latest, or ALL
    #[arg(long = "am", value_name = "N,...", value_delimiter = ',', num_args = 1.., allow_negative_numbers = true)]
    masters: Vec<String>,

    /// Only this node's containers
    #[arg(long = "nodeAddress", value_name = "HOST:PORT")]
    node: Option<String>,

    /// Whose aggregated logs to look in [default: the application's user, or else everyone's]
    #[arg(long = "appOwner", value_name = "USER")]
    owner: Option<String>,

    /// Only files of these names, or ALL
    #[arg(long = "log_files", alias = "logFiles", value_name = "NAME,...", value_delimiter = ',', num_args = 1..)]
    files: Vec<String>,

    /// Only files whose names match one of these regular expressions
    #[arg(long = "log_files_pattern", value_name = "REGEX,...", value_delimiter = ',', num_args = 1.., conflicts_with = "files")]
    patterns: Vec<Regex>,

    /// Only the first bytes of each file, or with a minus the last
    #[arg(long, value_name = "BYTES", allow_negative_numbers = true)]
    size: Option<i64>,

    /// Refuse to print more than this; -1 is no limit
    #[arg(
        long = "size_limit_mb",
        value_name = "MB",
        default_value_t = 10_240,
        allow_negative_numbers = true
    )]
    size_limit_mb: i64,

    /// Write a file for each container under this folder
    #[arg(long, value_name = "DIR", group = "task")]
    out: Option<PathBuf>,

    /// Go on printing as the logs grow, until the application is over
    #[arg(short, long, group = "task")]
    follow: bool,

    /// List the files, with their sizes
    #[arg(long = "show_container_log_info", group = "task")]
    lists_files: bool,

    /// List the containers that have logs
    #[arg(long = "show_application_log_info", group = "task")]
    lists_containers: bool,

    /// List the nodes that have aggregated their logs
    #[arg(long = "list_nodes", group = "task")]
    lists_nodes: bool,

    /// Accepted for scripts. The configuration says which cluster it is, and nothing is tried twice
    #[arg(long = "clusterId", visible_aliases = ["client_max_retries", "client_retry_interval_ms"], value_name = "VALUE", allow_negative_numbers = true)]
    _without_effect: Vec<String>,
}

impl LogsOptions {
    fn task(&self) -> Task {
        let flags = [
            (self.follow, Task::Follow),
            (self.lists_files, Task::ListFiles),
            (self.lists_containers, Task::ListContainers),
            (self.lists_nodes, Task::ListNodes),
        ];
        flags.into_iter().find(|(is_set, _)| *is_set).map_or(Task::Print, |(_, task)| task)
    }

    fn masters(&self) -> anyhow::Result<Option<Vec<i32>>> {
        if self.masters.iter().any(|word| word.eq_ignore_ascii_case("ALL")) {
            return Ok(Some(Vec::new()));
        }
        let number = |word: &String| {
            let number = word.trim().parse().ok().filter(|number| *number > 0 || *number == -1);
            number.ok_or_else(|| {
                anyhow!("-am {word}: give an attempt's number, -1 for the latest, or ALL")
            })
        };
        let numbers: Vec<_> = self.masters.iter().map(number).collect::<Result<_, _>>()?;
        Ok(Some(numbers).filter(|numbers| !numbers.is_empty()))
    }

    fn names(&self) -> anyhow::Result<Vec<Regex>> {
        if self.files.iter().any(|name| matches!(name.as_str(), "ALL" | "*")) {
            return Ok(Vec::new());
        }
        let exact = self
            .files
            .iter()
            .map(|name| Ok(Regex::new(&format!("^{}$", regex_lite::escape(name)))?));
        exact.chain(self.patterns.iter().cloned().map(Ok)).collect()
    }

    fn into_request(mut self) -> anyhow::Result<LogsRequest> {
        match self.id.as_deref() {
            Some(id) if id.starts_with("container_") => self.container = Some(id.parse()?),
            Some(id) if id.starts_with("appattempt_") => self.attempt = Some(id.parse()?),
            Some(id) => self.application = Some(id.parse()?),
            None => {}
        }
        let named = [
            self.application,
            self.attempt.map(|id| id.application),
            self.container.map(ContainerId::application),
        ];
        let application = named.into_iter().flatten().next().context("give an application's id")?;
        ensure!(
            named.into_iter().flatten().all(|id| id == application),
            "the ids are not all of {application}"
        );
        ensure!(
            !self.follow || self.size.is_none_or(|size| size < 0),
            "--follow takes only a negative -size"
        );
        Ok(LogsRequest {
            task: self.task(),
            application,
            attempt: self.attempt,
            container: self.container,
            masters: self.masters()?,
            names: self.names()?,
            size: self.size.unwrap_or(i64::MAX),
            max_bytes: u64::try_from(self.size_limit_mb)
                .ok()
                .map(|limit| limit.saturating_mul(1 << 20)),
            node: self.node.map(|node| node.replace(':', "_")),
            owner: self.owner,
            folder: self.out,
        })
    }
}

pub(crate) async fn logs(folder: &Path, options: LogsOptions) -> u8 {
    let work = async {
        match creel_client::logs(&ClientSettings::of_folder(folder)?, &options.into_request()?)
            .await
        {
            Err(LogsError::Io(why)) if why.kind() == ErrorKind::BrokenPipe => anyhow::Ok(()),
            outcome => Ok(outcome?),
        }
    };
    work.await.map_or_else(
        |why| {
            crate::complain(&printable(&why.to_string()));
            FAILURE_STATUS
        },
        |()| 0,
    )
}
