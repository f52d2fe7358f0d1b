//! The members that a submission may be sent to, in the order of its queue's policy.

use std::collections::BTreeMap;
use std::sync::Arc;

use creel_ipc::{RemoteError, exception};
use creel_model::{ApplicationId, Name};
use creel_router_core::{Demand, Kind, Misfit, Outlook, Policy, Prospect, policy_name_for};
use fastrand::Rng;
use futures_util::future::join_all;

use crate::Daemon;
use crate::failure::{Failure, Outcome};
use crate::homes::has_application;
use crate::member::Member;
use crate::roster::{Entry, Roster};
use crate::surveyor::Freshness;

/// Where one member stands with one submission.
#[derive(Debug)]
enum Standing {
    Able(Prospect),
    Unable(Misfit),
    /// The policy gives it no weight.
    Barred,
    Unheard(Failure),
}

impl Standing {
    fn is_sure(&self) -> bool {
        matches!(self, Self::Able(prospect) if prospect.outlook != Outlook::Doubtful)
    }
}

type Standings = BTreeMap<Name, Standing>;

pub(crate) struct Placement<'a> {
    pub(crate) daemon: &'a Daemon,
    pub(crate) id: ApplicationId,
    pub(crate) user: &'a Name,
    pub(crate) demand: &'a Demand,
}

impl Placement<'_> {
    /// Never empty.
    pub(crate) async fn members(&self) -> Outcome<Vec<Arc<Member>>> {
        let (roster, policy) = (self.daemon.working_roster().await?, self.policy().await?);
        let (mut standings, candidates) = self.shortlist(&roster, &policy);
        if !candidates.is_empty() {
            let (holder, found) = tokio::join!(self.holder(&roster), self.inquire(&candidates));
            if let Some(member) = holder? {
                return Ok(vec![member]);
            }
            standings.extend(found);
        }
        let prospects = standings.iter().filter_map(|(id, standing)| match standing {
            Standing::Able(prospect) => Some((id.clone(), *prospect)),
            _ => None,
        });
        let all = roster.in_use().map(|entry| entry.member.id.clone()).collect();
        let mut random = Rng::with_seed(u64::from_le_bytes(creel_token::random_bytes()));
        let order = policy.order(&self.demand.queue, &all, &prospects.collect(), &mut random);
        let could_do_better = !standings.values().any(Standing::is_sure)
            && candidates.iter().any(|member| self.is_missed(member, &standings));
        if order.is_empty() || could_do_better {
            return Err(self.refusal(&roster, &standings));
        }
        Ok(order.iter().map(|id| Arc::clone(&roster.0[id].member)).collect())
    }

    async fn policy(&self) -> Outcome<Policy> {
        let (registry, queue) = (self.daemon.registry(), &self.demand.queue);
        let stored = match policy_name_for(queue, &registry.policy_names().await?) {
            Some(name) => registry.policy(name).await?,
            None => None,
        };
        let policy = match stored {
            Some(stored) => Policy::read(stored.r#type(), stored.params()).map_err(|why| {
                Failure::invalid(format_args!(
                    "The policy for {:?} cannot be used: {why}",
                    stored.queue()
                ))
            })?,
            None => self.daemon.settings.policy.clone(),
        };
        if policy.kind == Kind::Reject {
            let id = self.id;
            return Err(Failure::invalid(format_args!(
                "{id} is refused: the federation's policy for the queue {queue:?} is to reject all"
            )));
        }
        Ok(policy)
    }

    /// Those that are ruled out without being asked, and the rest.
    fn shortlist(&self, roster: &Roster, policy: &Policy) -> (Standings, Vec<Arc<Member>>) {
        let (mut ruled_out, mut candidates) = (Standings::new(), Vec::new());
        for entry in roster.in_use() {
            let id = entry.member.id.clone();
            if let Some(largest) = entry.largest().filter(|own| !self.demand.fits_in(own)) {
                ruled_out.insert(id, Standing::Unable(Misfit::Largest(largest)));
            } else if policy.admits(&id) {
                candidates.push(Arc::clone(&entry.member));
            } else {
                ruled_out.insert(id, Standing::Barred);
            }
        }
        (ruled_out, candidates)
    }

    /// An application that was submitted straight to a member has no home in the store. The member
    /// that issued its id is the likeliest to have it, so that one must answer.
    async fn holder(&self, roster: &Roster) -> Outcome<Option<Arc<Member>>> {
        let (id, user) = (self.id, &self.daemon.settings.user);
        let entries: Vec<_> = roster.in_use().collect();
        let asked = entries
            .iter()
            .map(|own| own.member.unless_silent(has_application(&own.member, user, id)));
        let mut holder = Ok(None);
        for (entry, answer) in entries.iter().zip(join_all(asked).await) {
            match answer {
                Ok(true) => return Ok(Some(Arc::clone(&entry.member))),
                Err(why) if entry.record.last_start_time() == id.cluster => {
                    holder = Err(Failure::NotNow(format!(
                        "{id} may have been given to the member that issued it, and {why}. Wait, or take a new id"
                    )));
                }
                Ok(false) | Err(_) => {}
            }
        }
        holder
    }

    /// Quickly at first. Before anything is refused, each is asked afresh and waited for.
    async fn inquire(&self, candidates: &[Arc<Member>]) -> Standings {
        let found = self.survey_each(candidates, Freshness::Recent).await;
        if found.values().any(Standing::is_sure) {
            return found;
        }
        self.survey_each(candidates, Freshness::New).await
    }

    async fn survey_each(&self, members: &[Arc<Member>], freshness: Freshness) -> Standings {
        join_all(members.iter().map(|member| self.survey(member, freshness)))
            .await
            .into_iter()
            .collect()
    }

    async fn survey(&self, member: &Member, freshness: Freshness) -> (Name, Standing) {
        let survey = member.survey(&self.daemon.settings.user, freshness);
        let outcome = match freshness {
            Freshness::Recent => member.unless_silent(survey).await,
            Freshness::New => survey.await,
        };
        let standing = match outcome.map(|survey| survey.prospect(self.demand, self.user)) {
            Ok(Ok(prospect)) => Standing::Able(prospect),
            Ok(Err(misfit)) => Standing::Unable(misfit),
            Err(failure) => Standing::Unheard(failure),
        };
        (member.id.clone(), standing)
    }

    /// For all that is known, without asking it.
    fn could_run(&self, member: &Member) -> bool {
        let last = member.last_survey().map(|survey| survey.prospect(self.demand, self.user));
        last.is_none_or(|own| own.is_ok_and(|own| own.outlook != Outlook::Doubtful))
    }

    fn is_missed(&self, member: &Member, standings: &Standings) -> bool {
        matches!(standings.get(&member.id), Some(Standing::Unheard(_))) && self.could_run(member)
    }

    fn refusal(&self, roster: &Roster, standings: &Standings) -> Failure {
        let describe = |(id, standing): (&Name, &Standing)| match standing {
            Standing::Able(_) => format!("member {id}: it has no running node or no queue for it"),
            Standing::Unable(misfit) => format!("member {id}: {misfit}"),
            Standing::Barred => format!("member {id}: the queue's policy gives it no weight"),
            Standing::Unheard(Failure::Absent(absence)) => absence.to_string(),
            Standing::Unheard(failure) => format!("member {id}: {failure}"),
        };
        let reasons = standings.iter().map(describe).collect::<Vec<_>>().join("; ");
        let (id, demand) = (self.id, self.demand);
        let could_fit = |entry: &&Entry| entry.largest().is_none_or(|own| demand.fits_in(&own));
        let mut restarting =
            roster.0.values().filter(|entry| entry.has_just_left()).filter(could_fit);
        if let Some(Entry { member, .. }) = restarting.find(|entry| self.could_run(&entry.member)) {
            return Failure::NotNow(format!(
                "No member can take {id} now ({demand}): {reasons}; member {} has just stopped",
                member.id
            ));
        }
        if roster.in_use().any(|entry| self.is_missed(&entry.member, standings)) {
            return Failure::NotNow(format!("No member can take {id} now ({demand}): {reasons}"));
        }
        let class = standings.values().find_map(|standing| match standing {
            Standing::Unable(
                Misfit::Largest(_) | Misfit::LargestInQueue(..) | Misfit::NoSuchNode(_),
            ) => Some(exception::INVALID_RESOURCE_REQUEST),
            Standing::Unable(Misfit::NoLabel(_) | Misfit::InaccessibleLabel(..)) => {
                Some(exception::INVALID_LABEL_REQUEST)
            }
            _ => None,
        });
        let message = format!("No member can run {id} ({demand}): {reasons}");
        RemoteError::new(class.unwrap_or(exception::YARN), message).into()
    }
}
