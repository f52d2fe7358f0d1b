//! Random queues and jobs. Advice must be a valid configuration that lifts what it says it lifts.

use creel_scheduler::Reason;
use fastrand::Rng;

use crate::stage::Stage;

const LEAVES: [&str; 3] = ["root.p.a", "root.p.b", "root.c"];
const APPLICATIONS: usize = 6;

fn set_up(rng: &mut Rng) -> Stage {
    let mut lines = vec![
        "set cs.root.queues = p,c".to_owned(),
        "set cs.root.p.queues = a,b".to_owned(),
        "set cs.resource-calculator = org.apache.hadoop.yarn.util.resource.DominantResourceCalculator".to_owned(),
    ];
    for [first, second] in [["root.p", "root.c"], ["root.p.a", "root.p.b"]] {
        let share = rng.u32(1..100);
        for (queue, share) in [(first, share), (second, 100 - share)] {
            lines.push(format!("set cs.{queue}.capacity = {share}"));
            lines.push(format!(
                "set cs.{queue}.maximum-capacity = {}",
                rng.u32(share..140).min(100)
            ));
        }
    }
    for leaf in LEAVES {
        let factor = rng.choice(["-1", "0.5", "1", "3"]).unwrap();
        lines.push(format!("set cs.{leaf}.user-limit-factor = {factor}"));
        lines.push(format!("set cs.{leaf}.minimum-user-limit-percent = {}", rng.u8(1..=100)));
        lines.push(format!("set cs.{leaf}.maximum-am-resource-percent = 0.{}", rng.u8(1..6)));
        lines.push(format!("set cs.{leaf}.max-parallel-apps = {}", rng.u8(1..6)));
    }
    lines.push(format!("node a1 a2 a3 size={},{}", rng.u32(16..64) * 1024, rng.u32(16..64)));
    for number in 0..APPLICATIONS {
        let (leaf, user, count) = (rng.choice(LEAVES).unwrap(), rng.u8(..3), rng.u8(..12));
        let [master, size] = [(); 2].map(|()| format!("{},{}", rng.u32(1..6) * 1024, rng.u8(1..4)));
        lines.push(format!(
            "submit {number} queue={leaf} user=u{user} am={master} size={size} count={count}"
        ));
    }
    let mut stage = Stage::default();
    for line in lines {
        assert_eq!(stage.perform(&line), "", "{line}");
    }
    stage
}

fn reasons(stage: &mut Stage, name: &str) -> Vec<Reason> {
    let (id, now) = (stage.ids[name], stage.now);
    let waits = stage.core().explain(now, id).unwrap().waits;
    waits.into_iter().next().map(|wait| wait.obstacle.reasons).unwrap_or_default()
}

#[test]
fn followed_advice_lifts_every_limit_of_a_queue_or_user() {
    let mut followed = 0;
    for seed in 0..400 {
        let mut rng = Rng::with_seed(seed);
        let (mut stage, name) = (set_up(&mut rng), rng.usize(..APPLICATIONS).to_string());
        let before = reasons(&mut stage, &name);
        // No factor lifts a guarantee of nothing.
        let has_no_guarantee = |reason: &Reason| matches!(reason, Reason::UserMasterLimit { limit, .. } if limit.vcores() == 0);
        if before.iter().all(|reason| *reason == Reason::NoRoom)
            || before.iter().any(has_no_guarantee)
        {
            continue;
        }
        // No pass runs in between, so nobody else can take what the advice has freed.
        stage.follow_advice(&name).unwrap();
        let after = reasons(&mut stage, &name);
        assert!(
            after.iter().all(|reason| *reason == Reason::NoRoom),
            "seed {seed}: {before:?} became {after:?}"
        );
        followed += 1;
    }
    assert!(followed > 100, "advice was needed only {followed} times");
}
