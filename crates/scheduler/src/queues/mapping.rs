//! The rules that choose a queue for an application.

use std::borrow::Cow;

use creel_model::{Caller, Name};

use super::{QueueError, QueueTree};
use crate::Refusal;

const DEFAULT_QUEUE: &str = "default";
const VARIABLES: [&str; 6] =
    ["%user", "%primary_group", "%secondary_group", "%application", "%specified", "%default"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Mapping {
    /// The rules also apply to a submission that names a queue.
    pub overrides: bool,
    pub rules: Vec<MappingRule>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MappingRule {
    /// The full key that it is written under, and its place there, from 1.
    pub source: (&'static str, usize),
    pub matcher: Matcher,
    pub action: Action,
    /// For when its queue is no leaf, and cannot be made.
    pub fallback: Fallback,
}

/// The text may hold variables.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Matcher {
    Anyone,
    User(String),
    Group(String),
    Application(String),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// Any name in the path may be a variable.
    Place {
        path: String,
        may_create: bool,
    },
    PlaceInDefault,
    SetDefault(String),
    Reject,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fallback {
    Skip,
    PlaceInDefault,
    Reject,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("it is rejected by rule {number} of {key}{cause}")]
pub struct Rejection {
    key: &'static str,
    number: usize,
    cause: String,
}

impl MappingRule {
    fn rejection(&self, cause: Option<Refusal>) -> Rejection {
        let (key, number) = self.source;
        let cause = cause.map(|cause| format!(", because {cause}")).unwrap_or_default();
        Rejection { key, number, cause }
    }
}

/// One submission on its way through the rules.
struct Applicant<'a> {
    tree: &'a QueueTree,
    caller: &'a Caller,
    application: &'a str,
    specified: &'a str,
    default: String,
}

fn without_dots(name: &str) -> String {
    name.replace('.', "_dot_")
}

impl Applicant<'_> {
    /// `before` is the path so far, under which a secondary group must have a queue.
    fn value(&self, variable: &str, before: &str) -> Option<String> {
        let mut groups = self.caller.groups.iter().map(|group| without_dots(group));
        let has_queue = |group: &String| self.tree.find(&format!("{before}{group}")).is_some();
        Some(match variable {
            "%user" => without_dots(&self.caller.user),
            "%primary_group" => groups.next().unwrap_or_default(),
            "%secondary_group" => groups.skip(1).find(has_queue).unwrap_or_default(),
            "%application" => self.application.to_owned(),
            "%specified" => self.specified.to_owned(),
            "%default" => self.default.clone(),
            _ => return None,
        })
    }

    /// Variables may stand anywhere in it. What they hold is not searched for more.
    fn text(&self, mut pattern: &str) -> String {
        let mut text = String::new();
        while let Some((at, variable)) =
            VARIABLES.iter().filter_map(|variable| Some((pattern.find(variable)?, variable))).min()
        {
            text.push_str(&pattern[..at]);
            text.extend(self.value(variable, ""));
            pattern = &pattern[at + variable.len()..];
        }
        text + pattern
    }

    fn path(&self, pattern: &str) -> String {
        let mut path = String::new();
        for name in pattern.split('.') {
            let value = self.value(name, &path);
            path.push_str(value.as_deref().unwrap_or(name));
            path.push('.');
        }
        path.pop();
        path
    }

    fn matches(&self, matcher: &Matcher) -> bool {
        match matcher {
            Matcher::Anyone => true,
            Matcher::User(user) => self.text(user) == *self.caller.user,
            Matcher::Group(group) => self.caller.groups.contains(&self.text(group).into()),
            Matcher::Application(name) => self.text(name) == self.application,
        }
    }

    fn leaf(&self, pattern: &str, may_create: bool) -> Result<Name, Refusal> {
        let path = self.path(pattern);
        match self.tree.leaf_for(&path)? {
            Cow::Owned(_) if !may_create => Err(Refusal::UnknownQueue(path)),
            leaf => Ok(leaf.path.clone()),
        }
    }

    /// `None` goes on to the next rule.
    fn follow(&mut self, rule: &MappingRule) -> Result<Option<Name>, Rejection> {
        let refused = |cause| rule.rejection(Some(cause));
        match &rule.action {
            Action::Place { path, may_create } => {
                match (self.leaf(path, *may_create), rule.fallback) {
                    (Ok(leaf), _) => return Ok(Some(leaf)),
                    (Err(_), Fallback::Skip) => return Ok(None),
                    (Err(cause), Fallback::Reject) => return Err(refused(cause)),
                    (Err(_), Fallback::PlaceInDefault) => {}
                }
            }
            Action::PlaceInDefault => {}
            Action::SetDefault(queue) => {
                self.default = self.text(queue);
                return Ok(None);
            }
            Action::Reject => return Err(rule.rejection(None)),
        }
        self.leaf("%default", false).map(Some).map_err(refused)
    }
}

impl QueueTree {
    /// The queue that the first rule to decide gives, or else the one that was named.
    pub fn place(
        &self,
        caller: &Caller,
        application: &str,
        named: &str,
    ) -> Result<Name, Rejection> {
        let Mapping { overrides, rules } = &self.policy().mapping;
        if named == DEFAULT_QUEUE || *overrides {
            let specified = if named == DEFAULT_QUEUE { "" } else { named };
            let default = format!("root.{DEFAULT_QUEUE}");
            let mut applicant = Applicant { tree: self, caller, application, specified, default };
            for rule in rules {
                if applicant.matches(&rule.matcher)
                    && let Some(leaf) = applicant.follow(rule)?
                {
                    return Ok(leaf);
                }
            }
        }
        Ok(named.into())
    }

    /// Refuses a rule that could never place anything.
    pub(super) fn check_mapping(&self) -> Result<(), QueueError> {
        for rule in &self.policy().mapping.rules {
            if let Action::Place { path, .. } = &rule.action
                && let Err(cause) = self.check_target(path)
            {
                let (key, number) = rule.source;
                let problem = format!("rule {number} places applications there, but {cause}");
                return Err(QueueError { queue: path.as_str().into(), key: key.into(), problem });
            }
        }
        Ok(())
    }

    fn check_target(&self, path: &str) -> Result<(), String> {
        let fixed: Vec<_> = path.split('.').take_while(|name| !VARIABLES.contains(name)).collect();
        let fixed = fixed.join(".");
        if fixed == path {
            return self.leaf_for(path).map(drop).map_err(|refusal| refusal.to_string());
        }
        if fixed.is_empty() {
            return Ok(());
        }
        match self.nearest(&fixed).map_err(|refusal| refusal.to_string())? {
            (queue, _) if queue.is_leaf => Err(format!("{} is a leaf", queue.path)),
            (queue, missing) if missing.is_empty() || queue.creation.is_some() => Ok(()),
            _ => Err(Refusal::UnknownQueue(fixed.clone()).to_string()),
        }
    }
}
