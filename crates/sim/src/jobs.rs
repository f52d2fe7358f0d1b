//! Clients that submit and watch, and masters that run a job's tasks until enough have succeeded.

use std::collections::BTreeSet;
use std::sync::Arc;

use creel_model::{
    AttemptId, Caller, ContainerId, ExitStatus, GANG_TAG, Name, Resources, Timestamp,
};
use creel_rm_core::{
    AllocateReply, AllocateRequest, AttemptState, Durability, EndState, FinalStatus, Finish,
    MasterAddress, RmError, Submission,
};
use creel_scheduler::{Ask, Place};

use crate::echoes::Echo;
use crate::{Check, Event, World};

pub(crate) const GANG_SIZE: u32 = 2;

#[derive(Debug)]
pub(crate) struct Job {
    pub(crate) submission: Submission,
    task: Resources,
    pub(crate) tasks_left: u32,
    preferred_host: Option<Name>,
    /// What its client has been told, which must stay true.
    pub(crate) accepted_at: Option<Timestamp>,
    pub(crate) ended_as: Option<EndState>,
}

impl Job {
    pub(crate) fn new(
        submission: Submission,
        task: Resources,
        tasks: u32,
        preferred_host: Option<Name>,
    ) -> Self {
        Self {
            submission,
            task,
            tasks_left: tasks,
            preferred_host,
            accepted_at: None,
            ended_as: None,
        }
    }

    pub(crate) fn is_gang(&self) -> bool {
        self.submission.tags.contains(GANG_TAG)
    }

    /// A gang's tasks run a pair at a time.
    fn asks(&self, held: usize) -> Vec<Ask> {
        let count = match held {
            0 if self.is_gang() => GANG_SIZE,
            _ if self.is_gang() => 0,
            _ => self.tasks_left.saturating_sub(held.try_into().unwrap_or(u32::MAX)),
        };
        let anywhere = Ask::anywhere(1, self.task.clone(), count);
        let on_host = self
            .preferred_host
            .iter()
            .map(|host| Ask { place: Place::Host(host.clone()), ..anywhere.clone() });
        on_host.chain([anywhere.clone()]).collect()
    }
}

#[derive(Debug)]
pub(crate) struct Master {
    pub(crate) container: Option<ContainerId>,
    /// Of the ResourceManager that it last called.
    pub(crate) epoch: Option<u32>,
    is_registered: bool,
    response_id: i32,
    held: BTreeSet<ContainerId>,
    releases: Vec<ContainerId>,
    /// Sent, and not answered: it is sent again unchanged.
    unanswered: Option<AllocateRequest>,
}

impl Master {
    pub(crate) fn new(container: Option<ContainerId>) -> Self {
        Self {
            container,
            epoch: None,
            is_registered: false,
            response_id: 0,
            held: BTreeSet::new(),
            releases: Vec::new(),
            unanswered: None,
        }
    }

    fn start_afresh(&mut self) {
        (self.is_registered, self.response_id) = (false, 0);
        self.releases
            .extend(self.unanswered.take().into_iter().flat_map(|request| request.releases));
    }
}

impl World {
    pub(crate) fn client_step(&mut self, index: usize) {
        let (job, core) = (&mut self.jobs[index], &mut self.manager.core);
        let caller = Caller::without_groups(job.submission.user.clone());
        if job.accepted_at.is_none()
            && core.submit(self.now, &caller, job.submission.clone(), Arc::default())
                == Ok(Durability::Stored)
        {
            job.accepted_at = Some(self.now);
        }
        let view = core
            .application(self.now, job.submission.id)
            .ok()
            .filter(|_| job.accepted_at.is_some());
        job.ended_as =
            view.as_ref().and_then(|view| view.record.ending.as_ref()).map(|ending| ending.state);
        if job.ended_as.is_none() {
            self.after(200..1500, Event::Client(index));
        }
        if let Some(attempt) = view.and_then(|view| view.attempt)
            && attempt.is_unmanaged
            && attempt.state == AttemptState::Launched
            && !self.masters.contains_key(&attempt.record.id)
        {
            self.masters.insert(attempt.record.id, Master::new(None));
            self.after(1..100, Event::Master(attempt.record.id));
        }
    }

    pub(crate) fn master_step(&mut self, attempt: AttemptId) -> Check {
        let Some(master) = self.masters.get(&attempt) else { return Ok(()) };
        let home = master.container.map(|id| {
            self.nodes
                .iter()
                .position(|node| node.core.container(id).is_some_and(|view| view.exit().is_none()))
        });
        let is_reachable = match (master.container, home) {
            (Some(id), Some(Some(node))) => {
                self.nodes[node].processes.contains_key(&id)
                    && self.now >= self.nodes[node].cut_off_until
            }
            (_, Some(None)) => return Ok(()),
            _ => true,
        };
        match if is_reachable { self.talk(attempt) } else { Ok(false) } {
            Ok(false) => self.after(100..1500, Event::Master(attempt)),
            Ok(true) | Err(RmError::AttemptNotRunning(_)) => {
                if let (Some(container), Some(Some(node))) =
                    (self.masters[&attempt].container, home)
                {
                    self.after(1..2000, Event::Exit { node, container, code: 0 });
                }
            }
            Err(RmError::NotRegistered(_)) if self.masters[&attempt].is_registered => {
                self.masters.entry(attempt).and_modify(Master::start_afresh);
                self.count("masters that outlived their ResourceManager");
                self.after(1..100, Event::Master(attempt));
            }
            Err(refusal) => return Err(format!("{attempt} behaved, and was refused: {refusal}")),
        }
        Ok(())
    }

    /// One call. Says whether the master is done.
    fn talk(&mut self, attempt: AttemptId) -> Result<bool, RmError> {
        let is_reply_lost = self.mishap("lost replies to masters", 8);
        let index = attempt.application.number.unsigned_abs() as usize;
        let (job, core) = (&self.jobs[index], &mut self.manager.core);
        let Some(master) = self.masters.get_mut(&attempt) else { return Ok(true) };
        master.epoch = Some(self.manager.epoch);
        if !master.is_registered {
            let inherited =
                core.register_master(self.now, attempt, MasterAddress::default(), None)?.inherited;
            master.is_registered = !is_reply_lost;
            master.held.extend(inherited.iter().map(|container| container.id));
            if !inherited.is_empty() {
                self.count("inheritances");
            }
            return Ok(false);
        }
        if job.tasks_left == 0 {
            let finish = Finish {
                final_status: FinalStatus::Succeeded,
                diagnostics: String::new(),
                tracking_url: None,
            };
            return Ok(core.finish_master(self.now, attempt, finish)? == Durability::Stored);
        }
        // As real masters do after a timeout, since a new ResourceManager cannot know of these.
        let is_lost = |id: &&ContainerId| {
            id.epoch() != i64::from(self.manager.epoch)
                && self.nodes.iter().all(|node| node.core.container(**id).is_none())
        };
        master.releases.extend(master.held.iter().filter(is_lost));
        let request = master.unanswered.get_or_insert_with(|| AllocateRequest {
            response_id: master.response_id,
            asks: job.asks(master.held.len()),
            releases: std::mem::take(&mut master.releases),
            ..Default::default()
        });
        let request = request.clone();
        let reply = core.allocate(self.now, attempt, request.clone())?;
        if !is_reply_lost {
            (master.response_id, master.unanswered) = (reply.response_id, None);
            self.take_reply(attempt, index, &reply);
        }
        self.maybe_echo(|| Echo::Allocate(attempt, request));
        Ok(false)
    }

    fn take_reply(&mut self, attempt: AttemptId, job: usize, reply: &AllocateReply) {
        for container in &reply.granted {
            // A container that is neither started nor released has to expire.
            let is_refused = !self.mishap("unstarted containers", 25)
                && self.start_container(container).is_err();
            self.maybe_echo(|| Echo::Start(container.clone()));
            let Some(master) = self.masters.get_mut(&attempt) else { return };
            master.held.insert(container.id);
            master.releases.extend(is_refused.then_some(container.id));
        }
        if reply.finished.iter().any(|finished| finished.exit.status == ExitStatus::PREEMPTED) {
            self.count("preemptions");
        }
        let Some(master) = self.masters.get_mut(&attempt) else { return };
        for finished in &reply.finished {
            if master.held.remove(&finished.id) && finished.exit.status == ExitStatus::SUCCESS {
                self.jobs[job].tasks_left = self.jobs[job].tasks_left.saturating_sub(1);
            }
        }
    }
}
