//! Hadoop's `federation-weights.xml`.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::anyhow;
use creel_proto::FederationQueueWeight;
use roxmltree::Node;

const MAX_BYTES: u64 = 8 << 20;

pub(super) fn read(file: &Path) -> anyhow::Result<Vec<FederationQueueWeight>> {
    let read = || {
        let mut bytes = Vec::new();
        let opened =
            File::open(file).and_then(|opened| opened.take(MAX_BYTES + 1).read_to_end(&mut bytes));
        if opened.map_err(|why| why.to_string())? as u64 > MAX_BYTES {
            return Err(format!("it is above the limit of {MAX_BYTES} bytes"));
        }
        let text = String::from_utf8(bytes).map_err(|_| "it is not UTF-8; save it as that")?;
        parse(text.trim_start_matches('\u{feff}'))
    };
    read().map_err(|why| anyhow!("{}: {why}", file.display()))
}

fn parse(text: &str) -> Result<Vec<FederationQueueWeight>, String> {
    let document = creel_config::parse_plain_xml(text)?;
    let read = |queue: Node<'_, '_>| {
        Ok(FederationQueueWeight {
            queue: Some(required(queue, "name")?),
            router_weight: Some(weights(queue, "routerPolicyWeights")?),
            amrm_weight: Some(weights(queue, "amrmPolicyWeights")?),
            head_room_alpha: required(queue, "headroomAlpha").ok(),
            policy_manager_class_name: None,
        })
    };
    let policies: Vec<_> =
        below(document.root(), "queue").map(read).collect::<Result<_, String>>()?;
    if policies.is_empty() { Err("it has no <queue>".to_owned()) } else { Ok(policies) }
}

fn below<'a, 't>(parent: Node<'a, 't>, name: &str) -> impl Iterator<Item = Node<'a, 't>> {
    parent.descendants().filter(move |node| node.has_tag_name(name))
}

fn required(parent: Node<'_, '_>, name: &str) -> Result<String, String> {
    let element = below(parent, name).next().ok_or_else(|| {
        let line = parent.document().text_pos_at(parent.range().start).row;
        format!("the <{}> at line {line} has no <{name}>", parent.tag_name().name())
    })?;
    let text: String =
        element.children().filter(Node::is_text).filter_map(|own| own.text()).collect();
    Ok(text.trim().to_owned())
}

fn weights(queue: Node<'_, '_>, list: &str) -> Result<String, String> {
    let members = below(queue, list).flat_map(|list| below(list, "subClusterIdInfo"));
    let each =
        members.map(|own| Ok(format!("{}:{}", required(own, "id")?, required(own, "weight")?)));
    Ok(each.collect::<Result<Vec<_>, String>>()?.join(","))
}
