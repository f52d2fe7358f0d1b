//! A seed's queues, nodes and jobs.

use std::cell::Cell;

use creel_model::{Partition, Resources, Timestamp};
use fastrand::Rng;

use crate::stage::{Master, Stage};

const LABEL: &str = "own";

pub(super) struct Job {
    pub(super) name: String,
    pub(super) submission: String,
    pub(super) arrives_at: Timestamp,
    pub(super) label: Option<Partition>,
    pub(super) size: Resources,
    pub(super) count: u32,
    pub(super) is_gang: bool,
    /// When it last asked: how many replies had granted it anything, and how many it asked for.
    pub(super) asked: Cell<(usize, u32)>,
}

impl Job {
    pub(super) fn missing(&self, master: &Master) -> u32 {
        self.count.saturating_sub(master.held.len().try_into().unwrap())
    }
}

pub(super) struct Contest {
    pub(super) stage: Stage,
    pub(super) jobs: Vec<Job>,
    pub(super) has_rivals: bool,
    /// Every container has one size, which divides every node, and nobody is spared.
    /// Any guarantee can then be met to the last container.
    pub(super) is_even: bool,
    script: Vec<String>,
}

impl Contest {
    pub(super) fn new(rng: &mut Rng) -> Self {
        let (has_rivals, is_even) = (rng.u8(..8) > 0, rng.u8(..4) == 0);
        let mut script = policy(rng, is_even);
        let mut leaves = Vec::new();
        add_queues(rng, "root", 2, is_even, &mut script, &mut leaves);
        script.push(format!("label {LABEL}"));
        for number in 0..rng.u8(3..8) {
            let gpus = if is_even || rng.bool() { 8 } else { 0 };
            let (gib, vcores) =
                if is_even { (16, 16) } else { (rng.u64(2..5) * 8, rng.u64(2..5) * 8) };
            let label = if number == 2 || rng.u8(..8) == 0 && number > 2 { LABEL } else { "" };
            script
                .push(format!("node a{number} size={},{vcores},{gpus} label={label}", gib * 1024));
        }
        if !has_rivals {
            leaves.truncate(1);
        }
        let jobs = (0..if has_rivals { rng.u8(2..10) } else { 1 })
            .map(|number| job(rng, number, &leaves, is_even))
            .collect();
        let mut stage = Stage::default();
        for line in &script {
            assert_eq!(stage.perform(line), "", "{line}");
        }
        Self { stage, jobs, has_rivals, is_even, script }
    }

    pub(super) fn describe(&mut self) -> String {
        let mut lines = self.script.clone();
        for job in &self.jobs {
            lines.push(format!(
                "at {}: {} for {} of {:?}",
                job.arrives_at, job.submission, job.count, job.size
            ));
            lines.push(self.stage.perform(&format!("show {}", job.name)));
            lines.push(self.stage.perform(&format!("why {}", job.name)));
        }
        lines.push(self.stage.perform("nodes"));
        lines.extend(self.stage.perform("rounds").lines().rev().take(10).map(str::to_owned));
        lines.join("\n")
    }
}

fn policy(rng: &mut Rng, is_even: bool) -> Vec<String> {
    let order = rng.choice(["userlimit_first", "priority_first"]).unwrap();
    let dead_zone = if is_even || rng.bool() { 0.0 } else { 0.1 };
    let settings = [
        "cs.resource-calculator = org.apache.hadoop.yarn.util.resource.DominantResourceCalculator"
            .to_owned(),
        "yarn.resource-types = yarn.io/gpu".to_owned(),
        "yarn.scheduler.maximum-allocation-vcores = 8".to_owned(),
        "rm.work-preserving-recovery.scheduling-wait-ms = 100000000".to_owned(),
        "yarn.node-labels.enabled = true".to_owned(),
        "yarn.cluster.max-application-priority = 2".to_owned(),
        "rm.scheduler.monitor.enable = true".to_owned(),
        format!("pre.max_wait_before_kill = {}", super::judge::GRACE.as_millis()),
        format!("pre.max_ignored_over_capacity = {dead_zone}"),
        format!("pre.natural_termination_factor = {}", rng.choice([0.2, 1.0]).unwrap()),
        format!("pre.total_preemption_per_round = {}", rng.choice([0.1, 1.0]).unwrap()),
        format!("pre.preemption-to-balance-queue-after-satisfied.enabled = {}", rng.u8(..3) == 0),
        format!("pre.intra-queue-preemption.enabled = {}", rng.bool()),
        format!("pre.intra-queue-preemption.preemption-order-policy = {order}"),
        format!(
            "cs.ordering-policy.priority-utilization.underutilized-preemption.enabled = {}",
            !is_even && rng.u8(..4) == 0
        ),
    ];
    settings.map(|setting| format!("set {setting}")).into()
}

fn add_queues(
    rng: &mut Rng,
    path: &str,
    levels_below: u32,
    is_even: bool,
    script: &mut Vec<String>,
    leaves: &mut Vec<String>,
) {
    let mut set = |key: &str, value: &dyn std::fmt::Display| {
        script.push(format!("set cs.{path}.{key} = {value}"))
    };
    let is_root = path == "root";
    if !is_root {
        for prefix in [String::new(), format!("accessible-node-labels.{LABEL}.")] {
            set(&format!("{prefix}capacity"), &format!("{}w", rng.u8(1..6)));
        }
        set("maximum-capacity", &if rng.u8(..4) == 0 { rng.u8(84..100) } else { 100 });
        set("priority", &rng.u8(..2));
        if !is_even && rng.u8(..12) == 0 {
            set("disable_preemption", &true);
        }
    }
    if !is_root && (levels_below == 0 || rng.bool()) {
        set("user-limit-factor", &-1);
        set(
            "minimum-user-limit-percent",
            &if is_even { 100 } else { rng.choice([25, 50, 100]).unwrap() },
        );
        set("ordering-policy", &rng.choice(["fifo", "fair"]).unwrap());
        leaves.push(path.to_owned());
        return;
    }
    let names = &["a", "b", "c"][..rng.usize(2..4)];
    set("queues", &names.join(","));
    set("ordering-policy", &rng.choice(["utilization", "priority-utilization"]).unwrap());
    for name in names {
        add_queues(rng, &format!("{path}.{name}"), levels_below - 1, is_even, script, leaves);
    }
}

fn job(rng: &mut Rng, number: u8, leaves: &[String], is_even: bool) -> Job {
    let (name, is_gang) = (char::from(b'A' + number).to_string(), !is_even && rng.u8(..4) == 0);
    let gpus = rng.choice([0, 0, 0, 1, 2, 8]).unwrap();
    let size = if is_even { [2048, 2, 1] } else { [rng.u64(1..9) * 1024, rng.u64(1..5), gpus] };
    let mut submission = format!(
        "submit {name} queue={} user=u{} priority={}",
        rng.choice(leaves).unwrap(),
        rng.u8(..3),
        rng.u8(..3)
    );
    submission += if is_gang { " tag=creel.gang" } else { "" };
    submission += if !is_even && rng.u8(..3) == 0 { " am=1024,1" } else { "" };
    Job {
        name,
        submission,
        arrives_at: Timestamp(rng.i64(0..30_000)),
        label: (rng.u8(..5) == 0).then(|| Partition::named(LABEL)),
        size: size.into_iter().collect(),
        count: if is_gang { rng.u32(2..6) } else { rng.u32(1..40) },
        is_gang,
        asked: Cell::default(),
    }
}
