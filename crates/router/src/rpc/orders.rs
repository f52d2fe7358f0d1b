//! `yarn rmadmin`, passed on to the members. Each of them checks its own ACL as well.

use std::sync::Arc;

use creel_model::Name;
use creel_proto::{self as proto, Encoded, Method, Verbatim};
use futures_util::future::join_all;

use super::{Port, Serve};
use crate::Daemon;
use crate::failure::{Failure, Outcome};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Reach {
    /// Every member, unless one is named.
    All,
    /// It is about nodes or labels, which each member has of its own.
    One,
}

pub(super) fn add_to(mut port: Port) -> Port {
    use Reach::{All, One};
    port = order(port, proto::RefreshQueues, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshNodes, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshNodesResources, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshAdminAcls, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshServiceAcls, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshUserToGroupsMappings, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshSuperUserGroupsConfiguration, All, |own| own.sub_cluster_id);
    port = order(port, proto::RefreshClusterMaxPriority, All, |own| own.sub_cluster_id);
    port = order(port, proto::CheckForDecommissioningNodes, All, |own| own.sub_cluster_id);
    port = order(port, proto::UpdateNodeResource, One, |own| own.sub_cluster_id);
    port = order(port, proto::AddToClusterNodeLabels, One, |own| own.sub_cluster_id);
    port = order(port, proto::RemoveFromClusterNodeLabels, One, |own| own.sub_cluster_id);
    order(port, proto::ReplaceLabelsOnNodes, One, |own| own.sub_cluster_id)
}

fn order<M: Method>(
    port: Port,
    _method: M,
    reach: Reach,
    named: fn(M::Request) -> Option<String>,
) -> Port {
    port.serve(Verbatim::<M>::default(), move |daemon: Arc<Daemon>, user, request| async move {
        let named = named(request.read()?).filter(|id| !id.is_empty());
        if reach == Reach::One && named.is_none() {
            let members = daemon.roster.current().names();
            return Err(Failure::invalid(format_args!("Give -subClusterId, as one of: {members}")));
        }
        carry_out::<M>(&daemon, &user, named.as_deref(), &request).await
    })
}

/// Every answer is empty or one list, so their bytes end to end are their union.
async fn carry_out<M: Method>(
    daemon: &Daemon,
    user: &Name,
    named: Option<&str>,
    request: &Encoded,
) -> Outcome<Encoded> {
    daemon.check_administrator(user).await?;
    let members = daemon.audience(named).await?;
    let sent = members.iter().map(|own| own.administer(Verbatim::<M>::default(), user, request));
    let (mut answer, mut done, mut failures) = (Vec::new(), Vec::new(), Vec::new());
    for (member, outcome) in members.iter().zip(join_all(sent).await) {
        match outcome {
            Ok(Encoded(part)) => {
                answer.extend(part);
                done.push(&*member.id);
            }
            Err(Failure::Absent(absence)) => failures.push(absence.to_string()),
            Err(refusal) => failures.push(format!("member {} refused it: {refusal}", member.id)),
        }
    }
    if failures.is_empty() {
        return Ok(Encoded(answer));
    }
    let done = if done.is_empty() { "no member".to_owned() } else { done.join(", ") };
    Err(Failure::invalid(format_args!("{} was done by {done}; {}", M::NAME, failures.join("; "))))
}
