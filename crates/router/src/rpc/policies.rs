//! What `routeradmin` calls about queues' policies.

use std::sync::Arc;

use creel_federation::check_name;
use creel_model::Name;
use creel_proto::{self as proto, FederationQueueWeight, SubClusterPolicyConfiguration, to_i32};
use creel_router_core::{Kind, Parameters};

use super::{Port, Serve};
use crate::Daemon;
use crate::failure::{Failure, Outcome};

const MAX_PARAMETER_BYTES: usize = 256 * 1024;

pub(super) fn add_to(port: Port) -> Port {
    port.serve(proto::SaveFederationQueuePolicy, |daemon, user, request| async move {
        let policy = FederationQueueWeight {
            queue: Some(request.queue),
            policy_manager_class_name: request.policy_manager_class_name,
            ..request.federation_queue_weight
        };
        let message = save(&daemon, &user, &[policy]).await?;
        Ok(proto::SaveFederationQueuePolicyResponse { message })
    })
    .serve(proto::BatchSaveFederationQueuePolicies, |daemon, user, request| async move {
        let message = save(&daemon, &user, &request.federation_queue_weights).await?;
        Ok(proto::BatchSaveFederationQueuePoliciesResponse { message })
    })
    .serve(proto::ListFederationQueuePolicies, list)
    .serve(proto::DeleteFederationPoliciesByQueues, delete)
}

fn read(
    given: &FederationQueueWeight,
) -> Result<(SubClusterPolicyConfiguration, Parameters), String> {
    let (queue, class) = (given.queue().trim(), given.policy_manager_class_name().trim());
    check_name(queue)?;
    let kind: Kind = class.parse()?;
    let parameters =
        Parameters::written(given.router_weight(), given.amrm_weight(), given.head_room_alpha())?;
    kind.check(&parameters)?;
    let encoded = parameters.encode();
    if encoded.len() > MAX_PARAMETER_BYTES {
        return Err(format!("its weights come to more than {MAX_PARAMETER_BYTES} bytes"));
    }
    let stored = SubClusterPolicyConfiguration {
        queue: Some(queue.to_owned()),
        r#type: Some(if class == kind.name() { kind.class() } else { class.to_owned() }),
        params: Some(encoded),
    };
    Ok((stored, parameters))
}

/// All are checked before any is written.
async fn save(daemon: &Daemon, user: &Name, given: &[FederationQueueWeight]) -> Outcome<String> {
    daemon.check_administrator(user).await?;
    let check = |own: &FederationQueueWeight| {
        read(own).map_err(|why| {
            Failure::invalid(format_args!(
                "Nothing was saved. The policy for {:?}: {why}",
                own.queue()
            ))
        })
    };
    let policies = given.iter().map(check).collect::<Outcome<Vec<_>>>()?;
    let (roster, mut lines) = (daemon.roster.refresh().await?, Vec::new());
    for (stored, parameters) in policies {
        daemon.registry().save_policy(&stored).await?;
        tracing::info!("{user} has set the policy for {} to {}", stored.queue(), stored.r#type());
        lines.push(format!("The policy for {} is saved.", stored.queue()));
        let strangers = parameters.router.members().filter(|id| !roster.0.contains_key(*id));
        lines.extend(
            strangers.map(|id| format!("It has a weight for {id}, which is not a member.")),
        );
    }
    Ok(lines.join("\n"))
}

async fn list(
    daemon: Arc<Daemon>,
    _: Name,
    request: proto::QueryFederationQueuePoliciesRequest,
) -> Outcome<proto::QueryFederationQueuePoliciesResponse> {
    let from_one = |number| usize::try_from(number).ok().filter(|number| *number > 0);
    let (size, page) = from_one(request.page_size())
        .zip(from_one(request.current_page()))
        .ok_or_else(|| Failure::invalid("The size and the number of a page must be 1 or more"))?;
    let wanted: Vec<_> =
        request.queue.iter().chain(&request.queues).filter(|name| !name.is_empty()).collect();
    let mut names = daemon.registry().policy_names().await?;
    names.retain(|name| wanted.is_empty() || wanted.contains(&name));
    let mut shown = Vec::new();
    for name in names.chunks(size).nth(page - 1).unwrap_or_default() {
        let Some(stored) = daemon.registry().policy(name).await? else { continue };
        let parameters = Parameters::decode(stored.params()).unwrap_or_default();
        shown.push(FederationQueueWeight {
            router_weight: Some(parameters.router.to_string()),
            amrm_weight: Some(parameters.proxy.to_string()),
            head_room_alpha: Some(parameters.headroom_alpha),
            queue: Some(name.clone()),
            policy_manager_class_name: stored.r#type,
        });
    }
    Ok(proto::QueryFederationQueuePoliciesResponse {
        total_size: Some(to_i32(names.len())),
        total_page: Some(to_i32(names.len().div_ceil(size))),
        current_page: request.current_page,
        page_size: request.page_size,
        federation_queue_weights: shown,
    })
}

async fn delete(
    daemon: Arc<Daemon>,
    user: Name,
    request: proto::DeleteFederationQueuePoliciesRequest,
) -> Outcome<proto::DeleteFederationQueuePoliciesResponse> {
    daemon.check_administrator(&user).await?;
    let names = daemon.registry().policy_names().await?;
    if let Some(queue) = request.queues.iter().find(|queue| !names.contains(queue)) {
        return Err(Failure::invalid(format_args!("Nothing was deleted: {queue:?} has no policy")));
    }
    let mut lines = Vec::new();
    for queue in &request.queues {
        daemon.registry().remove_policy(queue).await?;
        tracing::info!("{user} has deleted the policy for {queue}");
        lines.push(format!("The policy for {queue} is deleted."));
    }
    Ok(proto::DeleteFederationQueuePoliciesResponse { message: lines.join("\n") })
}
