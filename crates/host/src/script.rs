use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::process::Command;

const MAX_OUTPUT_BYTES: u64 = 1 << 20;

/// What a site's script prints, if it succeeds in time. Its complaints go to our own log.
pub async fn run_script(
    script: &Path,
    arguments: &[String],
    timeout: Duration,
) -> Result<String, String> {
    let run = async {
        let mut command = Command::new(script);
        command.args(arguments).stdin(Stdio::null()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let mut output = Vec::new();
        if let Some(pipe) = child.stdout.take() {
            pipe.take(MAX_OUTPUT_BYTES).read_to_end(&mut output).await?;
        }
        match child.wait().await? {
            status if status.success() => Ok(String::from_utf8_lossy(&output).into_owned()),
            status => Err(io::Error::other(status.to_string())),
        }
    };
    match tokio::time::timeout(timeout, run).await {
        Ok(outcome) => outcome.map_err(|why| format!("{} failed: {why}", script.display())),
        Err(_) => Err(format!("{} took more than {timeout:?}", script.display())),
    }
}
