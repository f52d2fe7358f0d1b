//! What a submission needs of a member.

use std::collections::BTreeMap;
use std::fmt;

use creel_model::{MEMORY, Name, Quantity};
use creel_proto::ApplicationSubmissionContext;

use crate::Amounts;

/// A submission gives only its master's size. A tag such as `creel.needs:yarn.io/gpu=1` speaks for
/// its other containers.
const NEEDS_TAG: &str = "creel.needs:";
pub(crate) const DEFAULT_QUEUE: &str = "default";
const ANYWHERE: &str = "*";

#[derive(Clone, Debug, Default)]
pub struct Demand {
    pub queue: String,
    /// `None` leaves it to the queue. An empty one is the default partition.
    pub(crate) label: Option<String>,
    /// Of the master, or of the first container of one that is unmanaged.
    pub(crate) size: Amounts,
    pub(crate) is_unmanaged: bool,
    /// What some node, of any label that the queue may use, must offer one container.
    pub(crate) needs: Amounts,
    /// The hosts and racks that the master prefers.
    pub(crate) places: Vec<String>,
}

impl Demand {
    pub fn of(context: &ApplicationSubmissionContext) -> Result<Self, String> {
        let lines = &context.am_container_resource_request;
        let whole = lines.iter().find(|line| line.resource_name() == ANYWHERE);
        let size = whole.and_then(|line| line.capability.as_ref()).or(context.resource.as_ref());
        let masters_label = whole.map(|line| line.node_label_expression().trim());
        let label = masters_label
            .filter(|label| !label.is_empty())
            .or(context.node_label_expression.as_deref().map(str::trim));
        let queue = Some(context.queue().trim()).filter(|queue| !queue.is_empty());
        Ok(Self {
            queue: queue.unwrap_or(DEFAULT_QUEUE).to_owned(),
            label: label.map(str::to_owned),
            size: size.map(Amounts::from_message).unwrap_or_default(),
            is_unmanaged: context.unmanaged_am(),
            needs: read_needs(&context.application_tags)?,
            places: lines.iter().map(|line| line.resource_name().to_owned()).collect(),
        })
    }

    pub fn fits_in(&self, largest: &Amounts) -> bool {
        self.size.fits_in(largest) && self.needs.fits_in(largest)
    }

    pub fn is_within_cap(&self, cap: &Amounts) -> bool {
        [&self.size, &self.needs].into_iter().all(|shape| shape.capped_by(cap) == *shape)
    }
}

fn read_needs(tags: &[String]) -> Result<Amounts, String> {
    let mut needs = BTreeMap::<Name, Quantity>::new();
    for tag in tags {
        let Some(need) = tag.strip_prefix(NEEDS_TAG) else { continue };
        // Hadoop's client puts tags in lower case, which would turn the unit M into m.
        let read =
            need.split_once('=').and_then(|(name, amount)| Some((name, amount.parse().ok()?)));
        let (name, value) = read.filter(|(name, _)| !name.is_empty()).ok_or_else(|| {
            format!("the tag {tag:?} is not of the form {NEEDS_TAG}RESOURCE=WHOLE_NUMBER")
        })?;
        let name = if name == "memory" { MEMORY } else { name };
        let known = needs.entry(name.into()).or_insert(Quantity { value, unit: None });
        known.value = known.value.max(value);
    }
    Ok(needs.into_iter().collect())
}

impl fmt::Display for Demand {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shapes =
            [&self.size, &self.needs].into_iter().filter(|own| **own != Amounts::default());
        for shape in shapes {
            write!(f, "{shape}, ")?;
        }
        if let Some(label) = self.label.as_ref().filter(|label| !label.is_empty()) {
            write!(f, "label {label:?}, ")?;
        }
        write!(f, "queue {:?}", self.queue)
    }
}
