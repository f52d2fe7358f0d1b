//! The verbs of an operator, and of readers of queues.

use std::time::Duration;

use creel_model::{NodeId, Partition, ResourceIndex};
use creel_rm_core::{Counters, Departure, LabelChange, Patience, Resize};
use creel_scheduler::Sharing;
use creel_settings::RmSettings;

use crate::commands::{Line, Printed};
use crate::stage::{Stage, node_id};

impl Stage {
    /// `None` if the verb is not an operator's.
    pub(crate) fn operate(
        &mut self,
        verb: &str,
        subject: &str,
        line: &Line<'_>,
    ) -> Option<Printed> {
        let sharing = if line.get::<String>("shared").is_some() {
            Sharing::Shared
        } else {
            Sharing::Exclusive
        };
        Some(match verb {
            "refresh" => self.refresh().map(|()| String::new()),
            "label" => self.change_labels(&LabelChange::Add(vec![(subject.to_owned(), sharing)])),
            "unlabel" => self.change_labels(&LabelChange::Remove(vec![subject.to_owned()])),
            "relabel" => self.relabel(subject, line),
            "exclude" | "drain" | "readmit" => Ok(self.list_host(verb, subject, line)),
            "resize" => self.resize(subject, line),
            "queue" => Ok(self.show_queue(subject, line)),
            _ => return None,
        })
    }

    pub(crate) fn refresh(&mut self) -> Result<(), Box<dyn std::error::Error>> {
        let queues = RmSettings::read(&self.config)?.queues;
        Ok(self.core().refresh_queues(&queues)?)
    }

    fn change_labels(&mut self, change: &LabelChange) -> Printed {
        let labels = self.core().labels_after(change)?;
        self.labels = labels.clone();
        self.core().set_labels(labels);
        Ok(String::new())
    }

    /// By the operator, or with `own` by the node.
    pub(crate) fn relabel(&mut self, node: &str, line: &Line<'_>) -> Printed {
        if let Some(own) = line.get("own") {
            self.core().report_label(&node_id(node), &[own])?;
            return Ok(String::new());
        }
        let nodes =
            vec![(NodeId { port: 0, ..node_id(node) }, line.get("label").into_iter().collect())];
        self.change_labels(&LabelChange::Replace { nodes, must_be_known: false })
    }

    fn list_host(&mut self, verb: &str, host: &str, line: &Line<'_>) -> String {
        let patience = line.get("patience").map_or(Patience::Endless, Patience::For);
        let departure =
            if verb == "exclude" { Departure::AtOnce } else { Departure::Draining(patience) };
        if verb == "readmit" {
            self.hosts.excluded.remove(host);
        } else {
            self.hosts.excluded.insert(host.into(), None);
        }
        let (now, hosts) = (self.now, self.hosts.clone());
        self.core().refresh_nodes(now, hosts, departure);
        String::new()
    }

    fn resize(&mut self, node: &str, line: &Line<'_>) -> Printed {
        let amounts = [(ResourceIndex::MEMORY, line.get("memory").unwrap())].into();
        let (now, grace) = (self.now, line.get::<Duration>("grace"));
        self.core().resize_nodes(now, &[(node_id(node), Resize { amounts, grace })].into())?;
        Ok(String::new())
    }

    fn show_queue(&mut self, name: &str, line: &Line<'_>) -> String {
        let now = self.now;
        let report = self.core().queue_report(now);
        let tree = &report.figures.tree;
        let Some(queue) = tree.find(name) else { return format!("{name}: no such queue") };
        if line.get::<String>("counters").is_some() {
            let Counters {
                submitted,
                completed,
                failed,
                killed,
                containers_granted,
                containers_released,
                ..
            } = report.rolled_up()[queue.id.index()].all.counters;
            return format!(
                "{}: {submitted} submitted, {completed} completed, {failed} failed, {killed} killed; \
                 {containers_granted} containers granted, {containers_released} released",
                queue.path
            );
        }
        let figures = report.figures.queue(queue.id, &line.label().unwrap_or(Partition::DEFAULT));
        let types = &tree.rules().types;
        format!(
            "{}: {}% of its parent, {}% in all, {} up to {}",
            queue.path,
            figures.capacity.to_percent(),
            figures.absolute_capacity.to_percent(),
            types.describe(&figures.entitlement.guaranteed),
            types.describe(&figures.entitlement.maximum)
        )
    }
}
