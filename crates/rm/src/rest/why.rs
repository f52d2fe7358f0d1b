//! `/api/v1/apps/{app}/why`.

use axum::extract::{Path, State};

use creel_model::{ResourceTypes, Resources};
use creel_rm_core::{BindingLimit, Wait};
use creel_scheduler::{QueueTree, Reason};
use creel_web::why::{self, Amounts};
use creel_web::{Format, WebResult, parse_id};

use super::Shared;
use super::callers::Reader;

pub(super) async fn why(
    State(daemon): Shared,
    Reader(caller): Reader,
    Path(id): Path<String>,
) -> WebResult {
    let id = parse_id(&id)?;
    let explanation = daemon.view(caller, id, move |core, now| core.explain(now, id)).await?;
    let names = Names { types: daemon.types(), tree: &explanation.tree };
    let document = why::Why {
        application: id.to_string(),
        state: explanation.state.name().to_owned(),
        queue: explanation.queue.to_string(),
        user: explanation.user.to_string(),
        summary: explanation.summary,
        waits: explanation.waits.into_iter().map(|wait| names.wait(wait)).collect(),
    };
    Ok(Format::Json.bare("why", &serde_json::json!(document)))
}

struct Names<'a> {
    types: &'a ResourceTypes,
    tree: &'a QueueTree,
}

impl Names<'_> {
    fn amounts(&self, amounts: &Resources) -> Amounts {
        let types = self.types.iter();
        types.map(|resource| (resource.name.to_string(), amounts.get(resource.index))).collect()
    }

    fn wait(&self, Wait { obstacle, text, limits, advice }: Wait) -> why::Wait {
        why::Wait {
            text,
            is_master: obstacle.is_master,
            count: obstacle.count,
            size: self.amounts(&obstacle.size),
            label: obstacle.partition.label().to_owned(),
            limits: limits.into_iter().map(|limit| self.limit(limit)).collect(),
            advice: advice.into_iter().map(|(key, value)| why::Setting { key, value }).collect(),
        }
    }

    fn limit(&self, binding: BindingLimit) -> why::Limit {
        let amounts = |used, limit| Some((self.amounts(used), self.amounts(limit)));
        let counts = |running: &u64, limit: &u32| {
            let applications = |count| Amounts::from([("applications".to_owned(), count)]);
            Some((applications(*running), applications(u64::from(*limit))))
        };
        let (kind, queue, figures) = match &binding.reason {
            Reason::QueueParallel { queue, running, limit } => {
                ("queue-parallel", Some(*queue), counts(running, limit))
            }
            Reason::UserParallel { running, limit } => {
                ("user-parallel", None, counts(running, limit))
            }
            Reason::MasterLimit { used, limit } => ("master-limit", None, amounts(used, limit)),
            Reason::UserMasterLimit { used, limit } => {
                ("user-master-limit", None, amounts(used, limit))
            }
            Reason::QueueMaximum { queue, used, maximum } => {
                ("queue-maximum", Some(*queue), amounts(used, maximum))
            }
            Reason::UserLimit { used, limit } => ("user-limit", None, amounts(used, limit)),
            Reason::NoRoom => ("no-room", None, None),
            Reason::NoAcceptableNode => ("no-acceptable-node", None, None),
            Reason::Locality { .. } => ("locality", None, None),
        };
        let holders = binding.holders.iter().map(|holder| why::Holder {
            application: holder.id.to_string(),
            user: holder.user.to_string(),
            queue: self.tree[holder.leaf].path.to_string(),
            holds: self.amounts(&holder.amount),
        });
        let (used, limit) = figures.unzip();
        why::Limit {
            kind: kind.to_owned(),
            is_permanent: binding.is_permanent,
            queue: queue.map(|queue| self.tree[queue].path.to_string()),
            used,
            limit,
            holder_count: binding.holder_count,
            holders: holders.collect(),
            short_of: binding.scarce_resources,
            text: binding.text,
        }
    }
}
