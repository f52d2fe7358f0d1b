//! The verbs that show what preemption has done.

use creel_rm_core::PlanView;

use crate::commands::Line;
use crate::stage::Stage;

impl Stage {
    /// Of the last container whose end a master has heard of.
    pub(crate) fn last_diagnostics(&mut self, name: &str) -> String {
        self.master(name).exits.last().unwrap().exit.diagnostics.clone()
    }

    /// Of an application, or of a queue in all partitions or in one.
    pub(crate) fn show_losses(&mut self, name: &str, line: &Line<'_>) -> String {
        let now = self.now;
        let report = self.core().queue_report(now);
        let (tree, queues) = (&report.figures.tree, report.rolled_up());
        let lost = match (
            tree.find(name).map(|queue| &queues[queue.id.index()].all.counters),
            line.label(),
        ) {
            (Some(counters), Some(label)) => counters.preempted_in(&label),
            (Some(counters), None) => counters.all_preempted(),
            (None, _) => self.view(name).unwrap().preempted,
        };
        let types = &tree.rules().types;
        let (amount, seconds) = (types.describe(&lost.amount), types.describe(&lost.seconds));
        format!(
            "{name}: {} lost, {} of them masters, {amount}, in seconds {seconds}",
            lost.containers, lost.masters
        )
    }

    pub(crate) fn show_rounds(&mut self) -> String {
        let rounds: Vec<_> = self.core().preemption_rounds().cloned().collect();
        let describe = |plan: &PlanView| {
            let nodes: Vec<_> =
                plan.nodes.iter().map(|(id, count)| format!("{count} on {}", id.host)).collect();
            let victims: Vec<_> =
                plan.victims.iter().map(|victim| self.name_of(victim.owner.application)).collect();
            format!(
                "{} got {} from {}",
                self.name_of(plan.beneficiary.application),
                nodes.join(" + "),
                victims.join("")
            )
        };
        let lines = rounds.iter().rev().map(|round| {
            let plans: Vec<_> = round.plans.iter().map(describe).collect();
            let mode = if round.is_observed { ", in theory" } else { "" };
            format!("at {} s{mode}: {}", round.at.0 / 1000, plans.join("; "))
        });
        lines.collect::<Vec<_>>().join("\n")
    }
}
