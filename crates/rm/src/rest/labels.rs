//! The cluster's labels, and which node has which.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::{Path, State};
use axum::response::IntoResponse;
use creel_model::{Caller, NodeId, Partition};
use creel_rm_core::LabelChange;
use creel_scheduler::{QueueId, Sharing};
use creel_web::{Body, Field, Format, Query, ResourceInfo, WebError, WebResult, merged};
use serde_json::{Value, json};

use crate::administration::administer;
use crate::callers::Writer;
use crate::owner::Stopping;
use crate::{Daemon, Shared};

/// The labels at one instant.
struct Labelling {
    kinds: BTreeMap<Partition, Sharing>,
    nodes: BTreeMap<NodeId, Partition>,
    figures: creel_scheduler::Figures,
}

impl Labelling {
    async fn read(daemon: &Daemon) -> Result<Self, Stopping> {
        let read = daemon.owner.call(|core, _| Self {
            kinds: core.labels().kinds.clone(),
            nodes: core.labelled_nodes(),
            figures: core.scheduler().figures(),
        });
        read.await
    }

    fn describe(&self, label: &Partition) -> Value {
        json!({"name": label.label(), "exclusivity": self.kinds.get(label) != Some(&Sharing::Shared)})
    }

    /// Hadoop calls the partition's whole size available.
    fn size(&self, label: &Partition) -> Value {
        let size = self.figures.queue(QueueId::ROOT, label).entitlement.maximum;
        json!({"partitionInfo": {"resourceAvailable": ResourceInfo::new(&size, &self.figures.tree.rules().types)}})
    }
}

/// Java's binding leaves an empty list out.
fn unless_empty(items: impl Iterator<Item = Value>) -> Option<Vec<Value>> {
    Some(items.collect::<Vec<_>>()).filter(|items| !items.is_empty())
}

fn entries(pairs: impl Iterator<Item = (Value, Value)>) -> Option<Value> {
    unless_empty(pairs.map(|(key, value)| json!({"key": key, "value": value})))
        .map(|all| json!({"entry": all}))
}

/// A host without a port stands for every node on it.
fn parse_node(text: &str) -> Result<NodeId, WebError> {
    let whole = if text.contains(':') { text.to_owned() } else { format!("{text}:0") };
    let id: NodeId = whole.parse().map_err(WebError::illegal_argument)?;
    creel_proto::NodeId::from(&id).try_into().map_err(WebError::illegal_argument)
}

pub(super) async fn list(State(daemon): Shared, format: Format) -> WebResult {
    let all = Labelling::read(&daemon).await?;
    let labels = all.kinds.keys().map(|label| merged(all.describe(label), all.size(label)));
    Ok(format.bare("nodeLabelsInfo", &json!({"nodeLabelInfo": unless_empty(labels)})))
}

pub(super) async fn of_node(
    State(daemon): Shared,
    format: Format,
    Path(node): Path<String>,
) -> WebResult {
    let (id, all) = (parse_node(&node)?, Labelling::read(&daemon).await?);
    let label = all.nodes.get(&id).or_else(|| all.nodes.get(&NodeId { port: 0, ..id }));
    Ok(format.bare(
        "nodeLabelsInfo",
        &json!({"nodeLabelInfo": label.map(|label| [all.describe(label)])}),
    ))
}

pub(super) async fn by_node(State(daemon): Shared, format: Format) -> WebResult {
    let all = Labelling::read(&daemon).await?;
    let pairs = all.nodes.iter().map(|(id, label)| {
        (id.to_string().into(), json!({"nodeLabelInfo": [all.describe(label)]}))
    });
    Ok(format.bare("nodeToLabelsInfo", &json!({"nodeToLabels": entries(pairs)})))
}

pub(super) async fn by_label(State(daemon): Shared, format: Format, query: Query) -> WebResult {
    let (wanted, all) = (query.list("labels"), Labelling::read(&daemon).await?);
    let mut nodes = BTreeMap::<&Partition, Vec<String>>::new();
    for (id, label) in &all.nodes {
        nodes.entry(label).or_default().push(id.to_string());
    }
    nodes.retain(|label, _| wanted.is_empty() || wanted.iter().any(|name| name == label.label()));
    let pairs = nodes
        .iter()
        .map(|(label, ids)| (all.describe(label), merged(json!({"nodes": ids}), all.size(label))));
    Ok(format.bare("labelsToNodesInfo", &json!({"labelsToNodes": entries(pairs)})))
}

async fn apply(daemon: Arc<Daemon>, caller: Caller, change: LabelChange) -> WebResult {
    administer(daemon, caller.user, "change labels", |turn| turn.change_labels(change)).await?;
    Ok(().into_response())
}

pub(super) async fn add(State(daemon): Shared, Writer(caller): Writer, body: Body) -> WebResult {
    let read = |label: Field<'_>| {
        let label = label.allow_only(&["name", "exclusivity", "activeNMs", "partitionInfo"])?;
        let is_exclusive = label.get("exclusivity").optional()?.unwrap_or(true);
        Ok((
            label.get("name").require()?,
            if is_exclusive { Sharing::Exclusive } else { Sharing::Shared },
        ))
    };
    let listed = body.root("nodeLabelsInfo").allow_only(&["nodeLabelInfo"])?.get("nodeLabelInfo");
    let labels = listed.items().map(read).collect::<Result<_, WebError>>()?;
    apply(daemon, caller, LabelChange::Add(labels)).await
}

pub(super) async fn remove(
    State(daemon): Shared,
    Writer(caller): Writer,
    query: Query,
) -> WebResult {
    apply(daemon, caller, LabelChange::Remove(query.list("labels"))).await
}

pub(super) async fn replace_on_node(
    State(daemon): Shared,
    Writer(caller): Writer,
    query: Query,
    Path(node): Path<String>,
) -> WebResult {
    let nodes = vec![(parse_node(&node)?, query.list("labels"))];
    apply(daemon, caller, LabelChange::Replace { nodes, must_be_known: false }).await
}

pub(super) async fn replace(
    State(daemon): Shared,
    Writer(caller): Writer,
    body: Body,
) -> WebResult {
    let read = |entry: Field<'_>| {
        let entry = entry.allow_only(&["nodeId", "labels"])?;
        let labels = entry.get("labels").items().map(Field::require).collect::<Result<_, _>>()?;
        Ok((parse_node(&entry.get("nodeId").require::<String>()?)?, labels))
    };
    let listed = body.root("nodeToLabelsName").allow_only(&["nodeToLabels"])?.get("nodeToLabels");
    let nodes = listed.items().map(read).collect::<Result<_, WebError>>()?;
    apply(daemon, caller, LabelChange::Replace { nodes, must_be_known: false }).await
}
