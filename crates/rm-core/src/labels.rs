//! The cluster's labels, and which node has which.

use std::collections::{BTreeMap, BTreeSet};

use creel_model::{NodeId, Partition};
use creel_scheduler::{LabelAccess, NodeKey, Sharing, check_label_count, queue_key};

use crate::nodes::MAX_NODES;
use crate::{ResourceManager, RmError};

const MAX_LABEL_BYTES: usize = 255;
/// In a node's id, it stands for every node on the host.
const ANY_PORT: u16 = 0;

/// Who says which label a node has.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum LabelSource {
    #[default]
    Nobody,
    Administrators,
    Nodes,
}

/// What administrators have set.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Labels {
    pub kinds: BTreeMap<Partition, Sharing>,
    /// A node's own entry beats its host's.
    pub nodes: BTreeMap<NodeId, Partition>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LabelChange {
    Add(Vec<(String, Sharing)>),
    Remove(Vec<String>),
    Replace { nodes: Vec<(NodeId, Vec<String>)>, must_be_known: bool },
}

fn whole_host(id: &NodeId) -> NodeId {
    NodeId { host: id.host.clone(), port: ANY_PORT }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_valid = name.len() <= MAX_LABEL_BYTES
        && name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
    is_valid.then_some(()).ok_or_else(|| {
        format!(
            "{name:?} is no label: one has up to {MAX_LABEL_BYTES} letters, digits, - and _, and \
             begins with a letter or digit"
        )
    })
}

impl Labels {
    pub fn after(mut self, change: &LabelChange) -> Result<Self, String> {
        match change {
            LabelChange::Add(labels) => {
                labels.iter().try_for_each(|(name, sharing)| self.add(name.trim(), *sharing))?;
            }
            LabelChange::Remove(names) => {
                let removed: Result<Vec<_>, _> =
                    names.iter().map(|name| self.known(name)).collect();
                for label in removed? {
                    self.kinds.remove(&label);
                    self.nodes.retain(|_, own| *own != label);
                }
            }
            LabelChange::Replace { nodes, .. } => {
                // A host's entry clears those of its nodes, so it must come first.
                let (hosts, single): (Vec<_>, Vec<_>) =
                    nodes.iter().partition(|(id, _)| id.port == ANY_PORT);
                for (id, names) in hosts.into_iter().chain(single) {
                    self.replace(id, names)?;
                }
            }
        }
        Ok(self)
    }

    fn known(&self, name: &str) -> Result<Partition, String> {
        let label = Some(Partition::named(name.trim())).filter(|own| self.kinds.contains_key(own));
        label.ok_or_else(|| format!("the cluster has no label {name:?}"))
    }

    fn add(&mut self, name: &str, sharing: Sharing) -> Result<(), String> {
        check_name(name)?;
        if *self.kinds.entry(Partition::named(name)).or_insert(sharing) == sharing {
            return Ok(());
        }
        Err(format!("the label {name} exists, and its exclusivity cannot be changed"))
    }

    fn replace(&mut self, id: &NodeId, names: &[String]) -> Result<(), String> {
        let label = match names {
            [] => Partition::DEFAULT,
            [name] if name.trim().is_empty() => Partition::DEFAULT,
            [name] => self.known(name)?,
            _ => return Err(format!("{id} is given {} labels; a node has one", names.len())),
        };
        let last =
            NodeId { port: if id.port == ANY_PORT { u16::MAX } else { id.port }, ..id.clone() };
        self.nodes.extract_if(id.clone()..=last, |_, _| true).for_each(drop);
        if self.of(id) != label {
            self.nodes.insert(id.clone(), label);
        }
        if self.nodes.len() > MAX_NODES {
            return Err(format!("at most {MAX_NODES} nodes can have labels"));
        }
        Ok(())
    }

    pub fn of(&self, id: &NodeId) -> Partition {
        let label = self.nodes.get(id).or_else(|| self.nodes.get(&whole_host(id)));
        label.cloned().unwrap_or_default()
    }
}

impl ResourceManager {
    pub fn labels(&self) -> &Labels {
        &self.labels
    }

    /// Every labelled host and node, registered or not.
    pub fn labelled_nodes(&self) -> BTreeMap<NodeId, Partition> {
        let active = self.nodes.values().filter(|node| node.state.is_active());
        let mut all = self.labels.nodes.clone();
        all.extend(active.map(|node| (node.info.id.clone(), node.partition.clone())));
        all.retain(|_, label| !label.is_default());
        all
    }

    /// Changes nothing. Store the result, and then pass it to [`Self::set_labels`].
    pub fn labels_after(&self, change: &LabelChange) -> Result<Labels, RmError> {
        let after = self.check_label_change(change).and_then(|()| {
            let labels = self.labels.clone().after(change)?;
            check_label_count(self.scheduler.tree().iter().len(), labels.kinds.len())?;
            Ok(labels)
        });
        after.map_err(|why| RmError::Invalid(format!("The labels are as they were: {why}")))
    }

    fn check_label_change(&self, change: &LabelChange) -> Result<(), String> {
        match (self.settings.label_source, change) {
            (LabelSource::Nobody, _) => Err("yarn.node-labels.enabled is not true".to_owned()),
            (LabelSource::Nodes, LabelChange::Replace { .. }) => Err(
                "each node sets its own, since yarn.node-labels.configuration-type is distributed"
                    .to_owned(),
            ),
            (_, LabelChange::Remove(names)) => {
                names.iter().try_for_each(|name| self.check_unused(&Partition::named(name.trim())))
            }
            (_, LabelChange::Replace { nodes, must_be_known: true }) => {
                let hosts: BTreeSet<_> = self.node_keys.keys().map(whole_host).collect();
                let is_known = |id: &NodeId| self.node_keys.contains_key(id) || hosts.contains(id);
                let stranger = nodes.iter().find(|(id, _)| !is_known(id));
                stranger.map_or(Ok(()), |(id, _)| Err(format!("there is no node {id}")))
            }
            _ => Ok(()),
        }
    }

    fn check_unused(&self, label: &Partition) -> Result<(), String> {
        let user = self.scheduler.tree().iter().find(
            |queue| matches!(&queue.labels, LabelAccess::Only(labels) if labels.contains(label)),
        );
        user.map_or(Ok(()), |queue| {
            let key = queue_key(&queue.path, "accessible-node-labels");
            Err(format!("queue {} lists the label {} ({key})", queue.path, label.label()))
        })
    }

    /// A node keeps its containers, which then count towards its new partition.
    pub fn set_labels(&mut self, labels: Labels) {
        let mut old_and_new = std::mem::replace(&mut self.labels, labels).kinds;
        old_and_new.extend(self.labels.kinds.clone());
        self.scheduler.set_labels(&old_and_new);
        for key in self.nodes.keys().collect::<Vec<_>>() {
            self.relabel(key);
        }
        self.scheduler.set_labels(&self.labels.kinds);
    }

    /// A label that the cluster lacks is remembered, and applies as soon as it is added.
    pub fn report_label(&mut self, id: &NodeId, names: &[String]) -> Result<(), String> {
        if self.settings.label_source != LabelSource::Nodes {
            return Err("yarn.node-labels.configuration-type is not distributed".to_owned());
        }
        let key = *self.node_keys.get(id).ok_or("the node is not registered")?;
        let name = match names {
            [] => "",
            [name] => check_name(name.trim()).map(|()| name.trim())?,
            _ => return Err(format!("it reports {} labels; a node has one", names.len())),
        };
        self.nodes[key].own_label = Partition::named(name);
        self.relabel(key);
        if name.is_empty() { Ok(()) } else { self.labels.known(name).map(drop) }
    }

    pub(crate) fn relabel(&mut self, key: NodeKey) {
        let node = &mut self.nodes[key];
        let label = match self.settings.label_source {
            LabelSource::Nodes if self.labels.kinds.contains_key(&node.own_label) => {
                node.own_label.clone()
            }
            LabelSource::Administrators => self.labels.of(&node.info.id),
            _ => Partition::DEFAULT,
        };
        if node.partition != label {
            node.partition = label;
            self.update_scheduler_node(key);
        }
    }
}
