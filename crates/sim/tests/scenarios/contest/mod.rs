//! Random queues whose jobs want more than there is, for ever. `CREEL_CONTEST_SEEDS=FROM..TO` runs
//! other seeds, or one that has failed.

mod judge;
mod setup;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use creel_model::Timestamp;
use creel_scheduler::Ask;
use fastrand::Rng;

use setup::Contest;

const STEP: Duration = Duration::from_secs(1);
/// Until then jobs arrive, and containers end by themselves.
const CHANGES_END: Timestamp = Timestamp(40_000);
/// Long enough for a waiting gang to try other nodes.
const QUIET: Duration = Duration::from_secs(70);
const DEADLINE: Timestamp = Timestamp(600_000);

type Check = Result<(), String>;

fn seeds() -> Range<u64> {
    let Ok(range) = std::env::var("CREEL_CONTEST_SEEDS") else { return 0..1000 };
    let (from, to) = range.split_once("..").expect("CREEL_CONTEST_SEEDS is FROM..TO");
    from.parse().unwrap()..to.parse().unwrap()
}

impl Contest {
    /// Each master hears the news, and then asks for whatever it lacks.
    fn step(&mut self, rng: &mut Rng) -> Check {
        let Self { stage, jobs, .. } = self;
        stage.now = stage.now + STEP;
        stage.exchange();
        let now = stage.now;
        let arrived = || jobs.iter().filter(|job| job.arrives_at <= now);
        for job in arrived() {
            if !stage.ids.contains_key(&job.name) {
                assert_eq!(stage.perform(&job.submission), "");
            } else if now < CHANGES_END && !job.is_gang && rng.u8(..20) == 0 {
                stage.perform(&format!("complete {} count=1", job.name));
            }
        }
        for job in arrived() {
            let id = stage.ids[&job.name];
            let _ = stage.call(id);
            job.check_grants(stage)?;
            let master = stage.master(&job.name);
            let missing = job.missing(master);
            job.asked.set((master.grants.len(), missing));
            let ask = Ask::anywhere(1, job.size.clone(), missing);
            master.wishes.asks = vec![Ask { partition: job.label.clone(), ..ask }];
            let _ = stage.call(id);
        }
        Ok(())
    }

    /// Returns how many containers were preempted.
    fn play(&mut self, rng: &mut Rng) -> Result<u64, String> {
        loop {
            self.step(rng)?;
            let (now, core) = (self.stage.now, self.stage.core());
            let last_kill = core
                .preemption_rounds()
                .next()
                .map_or(CHANGES_END, |round| round.at.max(CHANGES_END));
            if now.since(last_kill) >= QUIET && core.preemption_plans().next().is_none() {
                break;
            } else if now > DEADLINE {
                return Err("the kills do not stop".to_owned());
            }
        }
        self.check_guarantees()?;
        self.check_victims()?;
        let kills = self.check_counters()?;
        if kills > 0 && !self.has_rivals {
            return Err(format!("{kills} containers were preempted with no rival"));
        }
        Ok(kills)
    }
}

#[test]
fn preemption_comes_to_rest_with_every_guarantee_met() {
    let (mut violations, mut contests) = (Vec::new(), BTreeMap::<_, usize>::new());
    for seed in seeds() {
        let mut rng = Rng::with_seed(seed);
        let mut contest = Contest::new(&mut rng);
        match contest.play(&mut rng) {
            Ok(kills) => *contests.entry((contest.has_rivals, kills > 0)).or_default() += 1,
            Err(what) => violations.push(format!("seed {seed}: {what}\n{}", contest.describe())),
        }
    }
    assert!(
        violations.is_empty(),
        "{} seeds failed\n{}",
        violations.len(),
        violations[..violations.len().min(3)].join("\n")
    );
    println!("by whether there were rivals, and kills: {contests:?}");
    let count = |kind| contests.get(&kind).copied().unwrap_or(0);
    let expected = seeds().count() / 20;
    assert!(count((true, true)) >= 6 * expected && count((false, false)) >= expected);
}
