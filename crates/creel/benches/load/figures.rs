//! What the driver counts, and what the kernel says of both processes.

#![expect(clippy::cast_precision_loss, reason = "counts become rates")]

use std::fs;
use std::process::Child;
use std::time::{Duration, Instant};

use creel_model::{ContainerId, Table};

use crate::fleet::Fleet;
use crate::plan::HEARTBEAT;
use crate::say;

#[derive(Default)]
pub(crate) struct Tally {
    /// Those that their node has reported as ended, and their master has not heard of yet.
    pub(crate) ended: Table<ContainerId, ()>,
    running: usize,
    /// The rest start again with each measurement.
    pub(crate) heartbeats: usize,
    granted: usize,
    completed: usize,
    allocate_times: Vec<Duration>,
}

impl Tally {
    pub(crate) fn note_allocate(&mut self, time: Duration, granted: usize, completed: usize) {
        self.allocate_times.push(time);
        self.granted += granted;
        self.completed += completed;
        self.running = self.running + granted - completed;
    }
}

pub(crate) fn median(mut times: Vec<Duration>) -> Duration {
    times.sort_unstable();
    times[times.len() / 2]
}

fn cpu_seconds(pid: u32) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap();
    // The user and system times are the 12th and 13th fields after the name.
    let times = stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2);
    let ticks: u64 = times.map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    ticks as f64 / rustix::param::clock_ticks_per_second() as f64
}

fn mebibytes(pid: u32, field: &str) -> u64 {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() / 1024
}

pub(crate) struct Meter {
    began: Instant,
    /// The ResourceManager and the driver, each with the CPU time that it had used.
    processes: [(u32, f64); 2],
}

impl Meter {
    pub(crate) fn start(manager: &Child, fleet: &Fleet) -> Self {
        let mut tally = fleet.tally.borrow_mut();
        *tally = Tally {
            ended: std::mem::take(&mut tally.ended),
            running: tally.running,
            ..Tally::default()
        };
        let processes = [manager.id(), std::process::id()].map(|pid| (pid, cpu_seconds(pid)));
        Self { began: Instant::now(), processes }
    }

    pub(crate) fn report(self, fleet: &Fleet) {
        let (seconds, mut tally) = (self.began.elapsed().as_secs_f64(), fleet.tally.borrow_mut());
        let [manager, driver] = self.processes.map(|(pid, before)| cpu_seconds(pid) - before);
        // A server cannot gain by putting completions off.
        let containers = tally.granted.min(tally.completed) as f64;
        let heartbeats_due = fleet.plan.nodes as f64 * seconds / HEARTBEAT.as_secs_f64();
        tally.allocate_times.sort_unstable();
        let times = &tally.allocate_times;
        let [median, tail] = [50, 99]
            .map(|percent| times.get(times.len() * percent / 100).copied().unwrap_or_default());
        let pid = self.processes[0].0;
        let figures = [
            format!("{:.0} containers/s", containers / seconds),
            format!("{:.0} per second of CPU", containers / manager),
            format!("{} running", tally.running),
            format!("allocate {median:.1?} and {tail:.1?}"),
            format!("{:.0}% of heartbeats", 100.0 * tally.heartbeats as f64 / heartbeats_due),
            format!(
                "CPU {:.0}%, driver's {:.0}%",
                100.0 * manager / seconds,
                100.0 * driver / seconds
            ),
            format!("{} MiB, peak {}", mebibytes(pid, "VmRSS"), mebibytes(pid, "VmHWM")),
        ];
        say(&figures.join("; "));
    }
}
