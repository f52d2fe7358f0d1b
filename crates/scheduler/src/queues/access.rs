//! Who may use a queue. A right that is given on a parent holds on every queue below it.

use std::sync::Arc;

use creel_model::{Acl, Caller};

/// One bracket of `acl_application_max_priority`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PriorityGrant {
    pub holders: Acl,
    pub highest: i32,
    pub default: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AccessSpec {
    pub submit: Option<Acl>,
    pub administer: Option<Acl>,
    pub priorities: Vec<PriorityGrant>,
}

#[derive(Debug)]
pub struct Access {
    pub submit: Acl,
    pub administer: Acl,
    /// With none, every priority is open to all.
    pub priorities: Vec<PriorityGrant>,
    parent: Option<Arc<Self>>,
}

impl Access {
    /// Root is open unless it says otherwise, and any other queue adds nobody.
    pub(super) fn resolve(spec: &AccessSpec, parent: Option<Arc<Self>>) -> Self {
        let unset = if parent.is_none() { Acl::Everyone } else { Acl::NOBODY };
        Self {
            submit: spec.submit.clone().unwrap_or(unset.clone()),
            administer: spec.administer.clone().unwrap_or(unset),
            priorities: spec.priorities.clone(),
            parent,
        }
    }

    fn lineage(&self) -> impl Iterator<Item = &Self> {
        std::iter::successors(Some(self), |access| access.parent.as_deref())
    }

    pub fn may_administer(&self, caller: &Caller) -> bool {
        self.lineage().any(|access| access.administer.admits(caller))
    }

    pub fn may_submit(&self, caller: &Caller) -> bool {
        self.lineage().any(|access| access.submit.admits(caller)) || self.may_administer(caller)
    }

    fn best_grant(&self, caller: &Caller) -> Option<&PriorityGrant> {
        let held = self.priorities.iter().filter(|grant| grant.holders.admits(caller));
        held.max_by_key(|grant| grant.highest)
    }

    pub fn may_use_priority(&self, caller: &Caller, priority: i32) -> bool {
        self.priorities.is_empty()
            || self.best_grant(caller).is_some_and(|grant| priority <= grant.highest)
    }

    pub fn default_priority(&self, caller: &Caller) -> Option<i32> {
        self.best_grant(caller).map(|grant| grant.default)
    }
}
