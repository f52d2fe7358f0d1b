//! Commands that do nothing, through a real node and straight from xargs.

use std::process::Command;
use std::time::{Duration, Instant};

use crate::figures::median;
use crate::say;
use crate::site::Site;

const COMMANDS: u32 = 4000;
const AT_ONCE: &str = "8";
const TRIALS: usize = 5;

fn time(command: &mut Command) -> Duration {
    let began = Instant::now();
    // Cargo sets it, and every program that starts would search it.
    assert!(command.env_remove("LD_LIBRARY_PATH").status().unwrap().success());
    began.elapsed()
}

pub(crate) async fn run() {
    let site = Site::up(&[
        ("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", "1000"),
        ("yarn.nodemanager.resource.cpu-vcores", AT_ONCE),
    ])
    .await;
    let mut xargs = Command::new("sh");
    xargs.arg("-c").arg(format!("seq {COMMANDS} | xargs -P{AT_ONCE} -n1 bash -c true"));
    let mut creel = site.daemon("run");
    creel.args(["-n", &COMMANDS.to_string(), "--", "bash", "-c", "true"]);
    let (plain, ours) = (0..TRIALS).map(|_| (time(&mut xargs), time(&mut creel))).unzip();
    let rate = |times| f64::from(COMMANDS) / median(times).as_secs_f64();
    let (plain, ours) = (rate(plain), rate(ours));
    say(&format!("xargs {plain:.0}/s; creel run {ours:.0}/s; {:.0}%", 100.0 * ours / plain));
}
