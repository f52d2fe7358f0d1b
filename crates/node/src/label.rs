//! The label that the node reports, where nodes set their own.

use std::future::pending;

use creel_settings::labels::LabelProvider;

use crate::agent::Agent;

const MARKER: &str = "NODE_PARTITION:";

/// A script that fails leaves the label as it was.
pub(crate) async fn learn(agent: &Agent) {
    let label = match &agent.settings.label_provider {
        None => return,
        Some(LabelProvider::Fixed(label)) => label.clone(),
        Some(LabelProvider::Script { path, arguments, timeout, .. }) => {
            match creel_host::run_script(path, arguments, *timeout).await {
                Ok(printed) => {
                    let last = printed.lines().rev().find_map(|line| line.strip_prefix(MARKER));
                    last.unwrap_or_default().trim().to_owned()
                }
                Err(why) => return tracing::warn!("the node's label is not known afresh: {why}"),
            }
        }
    };
    agent.state().label = Some(label);
}

/// Never returns.
pub(crate) async fn follow(agent: &Agent) {
    let Some(LabelProvider::Script { interval: Some(interval), .. }) =
        agent.settings.label_provider
    else {
        return pending().await;
    };
    loop {
        tokio::time::sleep(interval).await;
        learn(agent).await;
    }
}

/// Reports a label until the ResourceManager has taken it.
#[derive(Debug, Default)]
pub(crate) struct Report {
    accepted: Option<String>,
    refused: Option<String>,
}

impl Report {
    pub(crate) fn news(&self, label: Option<&String>) -> Option<creel_proto::NodeLabels> {
        let label = label.filter(|label| self.accepted.as_ref() != Some(label))?;
        let named = creel_proto::NodeLabel { name: Some(label.clone()), is_exclusive: None };
        let node_labels = (!label.is_empty()).then_some(named).into_iter().collect();
        Some(creel_proto::NodeLabels { node_labels })
    }

    pub(crate) fn on_answer(
        &mut self,
        sent: Option<creel_proto::NodeLabels>,
        is_accepted: bool,
        why: &str,
    ) {
        let Some(sent) = sent else { return };
        let label = sent.node_labels.first().map_or("", |label| label.name()).to_owned();
        if is_accepted {
            *self = Self { accepted: Some(label), refused: None };
        } else if self.refused.as_ref() != Some(&label) {
            tracing::warn!("the ResourceManager has not taken the label {label:?}. {why}");
            *self = Self { accepted: None, refused: Some(label) };
        }
    }
}
