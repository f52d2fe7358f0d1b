//! The scenarios' verbs. A size is `MB,vcores[,GPUs]`, and node `a1` is on rack `/a`.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use creel_config::FromValue;
use creel_model::{
    ApplicationId, Caller, ContainerExit, ContainerId, ExitStatus, Partition, Resources,
};
use creel_rm_core::{FinalStatus, Finish, Health, NodeInfo, NodeRegistration, Submission};
use creel_scheduler::{Ask, Place};

use crate::stage::{Link, Master, Node, Stage, node_id};

const PREFIXES: [(&str, &str); 3] = [
    ("cs.", "yarn.scheduler.capacity."),
    ("rm.", "yarn.resourcemanager."),
    ("pre.", "yarn.resourcemanager.monitor.capacity.preemption."),
];

pub(crate) type Printed = Result<String, Box<dyn Error>>;

/// `verb subject... name=value...`
pub(crate) struct Line<'a> {
    subjects: Vec<&'a str>,
    options: BTreeMap<&'a str, &'a str>,
}

impl Line<'_> {
    pub(crate) fn get<T: FromValue>(&self, name: &str) -> Option<T> {
        self.options.get(name).map(|value| T::from_value(value).unwrap())
    }

    fn size(&self, name: &str) -> Option<Resources> {
        self.options
            .get(name)
            .map(|size| size.split(',').map(|amount| amount.parse().unwrap()).collect())
    }

    fn caller(&self, usual: &str) -> Caller {
        let groups = self.options.get("groups").into_iter().flat_map(|groups| groups.split(','));
        let user = self.options.get("user").copied().unwrap_or(usual);
        Caller { user: user.into(), groups: groups.map(Into::into).collect() }
    }

    pub(crate) fn label(&self) -> Option<Partition> {
        self.options.get("label").map(|label| Partition::named(label))
    }
}

impl Stage {
    pub(crate) fn perform(&mut self, text: &str) -> String {
        let (verb, rest) = text.split_once(' ').unwrap_or((text, ""));
        if verb == "set" {
            let (key, value) = rest.split_once(" = ").unwrap();
            let full = |(short, long)| Some(format!("{long}{}", key.strip_prefix(short)?));
            let key = PREFIXES.into_iter().find_map(full).unwrap_or(key.to_owned());
            self.config.set(&key, Some(value.trim_matches('"')).filter(|_| value != "nothing"));
            return String::new();
        }
        let (options, subjects): (Vec<_>, Vec<_>) =
            rest.split_whitespace().partition(|word| word.contains('='));
        let line = Line {
            subjects,
            options: options.iter().filter_map(|option| option.split_once('=')).collect(),
        };
        let subjects = if line.subjects.is_empty() { &[""][..] } else { &line.subjects };
        let outcomes = subjects.iter().map(|subject| {
            self.act(verb, subject, &line).unwrap_or_else(|why| format!("refused: {why}"))
        });
        let printed: Vec<_> = outcomes.filter(|printed| !printed.is_empty()).collect();
        self.settle();
        printed.join("\n")
    }

    fn act(&mut self, verb: &str, subject: &str, line: &Line<'_>) -> Printed {
        if let Some(printed) = self.operate(verb, subject, line) {
            return printed;
        }
        let now = self.now;
        match verb {
            "show" => return self.show(subject),
            "where" => {
                let record = self.view(subject)?.record;
                return Ok(format!(
                    "{subject}: in {}, with priority {}",
                    record.queue, record.priority
                ));
            }
            "why" => return Ok(self.view(subject)?.diagnostics.to_string()),
            "explain" => return self.explain(subject),
            "follow" => self.follow_advice(subject)?,
            "used" => return Ok(format!("{subject}: {:?}", self.view(subject)?.resource_seconds)),
            "told" => return Ok(self.last_diagnostics(subject)),
            "lost" => return Ok(self.show_losses(subject, line)),
            "rounds" => return Ok(self.show_rounds()),
            "nodes" => return Ok(self.show_nodes()),
            "wait" => self.wait(Duration::from_value(subject)?),
            "restart" => self.restart(false),
            "failover" => self.restart(true),
            "store" => self.switch_store(subject),
            "node" => self.add_node(subject, line)?,
            "remove" => self.core().unregister_node(now, &node_id(subject)),
            "sicken" | "heal" => {
                self.nodes.get_mut(subject).unwrap().is_unhealthy = verb == "sicken"
            }
            "deafen" => self.nodes.get_mut(subject).unwrap().link = Link::LosesReplies,
            "silence" | "revive" => match self.nodes.get_mut(subject) {
                Some(node) => node.link = if verb == "silence" { Link::Cut } else { Link::Whole },
                None => self.master(subject).is_silent = verb == "silence",
            },
            "submit" => self.submit(subject, line)?,
            _ => self.act_as_master(verb, subject, line)?,
        }
        Ok(String::new())
    }

    fn act_as_master(
        &mut self,
        verb: &str,
        name: &str,
        line: &Line<'_>,
    ) -> Result<(), Box<dyn Error>> {
        let (id, now) = (self.ids[name], self.now);
        let oldest: Vec<ContainerId> =
            self.master(name).held.keys().copied().take(line.get("count").unwrap_or(0)).collect();
        let (status, caller) = (line.get("status").unwrap_or(0), line.caller("admin"));
        match verb {
            "ask" => self.master(name).wishes.asks.extend(asks(line)),
            "idle" => self.master(name).is_idle = true,
            "blacklist" => {
                self.master(name).wishes.blacklist_additions.push(line.options["place"].into())
            }
            "release" => self.master(name).wishes.releases = oldest,
            "complete" => self.end(&oldest, status),
            "exit" => {
                let master = self.view(name)?.attempt.unwrap().record.master.unwrap();
                self.end(&[master.id], status);
            }
            "kill" => drop(self.core().kill(now, id, &caller, None)?),
            "fail" => {
                let attempt = self.master(name).attempt.unwrap();
                self.core().fail_attempt_for(now, &caller, attempt)?;
            }
            "move" => {
                drop(self.core().move_application(now, &caller, id, line.options["queue"])?)
            }
            "prioritize" => {
                self.core().set_priority(&caller, id, line.get("priority").unwrap())?;
            }
            "extend" => {
                let until = now + line.get::<Duration>("lifetime").unwrap();
                self.core().set_expiry(now, &caller, id, until)?;
            }
            "finish" => {
                let attempt = self.master(name).attempt.unwrap();
                let finish = Finish {
                    final_status: FinalStatus::Succeeded,
                    diagnostics: String::new(),
                    tracking_url: None,
                };
                let _ = self.core().finish_master(now, attempt, finish)?;
            }
            _ => panic!("unknown verb {verb}"),
        }
        Ok(self.call(id)?)
    }

    pub(crate) fn master(&mut self, name: &str) -> &mut Master {
        self.masters.get_mut(&self.ids[name]).unwrap()
    }

    pub(crate) fn name_of(&self, id: ApplicationId) -> &str {
        self.ids.iter().find(|(_, other)| **other == id).unwrap().0
    }

    pub(crate) fn view(
        &mut self,
        name: &str,
    ) -> Result<creel_rm_core::ApplicationView, creel_rm_core::RmError> {
        let (id, now) = (self.ids[name], self.now);
        self.core().application(now, id)
    }

    fn end(&mut self, containers: &[ContainerId], status: i32) {
        let reports = self.nodes.values_mut().flat_map(|node| &mut node.containers);
        for (_, exit) in reports.filter(|(id, _)| containers.contains(id)) {
            *exit = Some(ContainerExit::new(ExitStatus(status), ""));
        }
    }

    /// `hold` keeps commits back. `fail` and `resume` give them their outcome.
    fn switch_store(&mut self, mode: &str) {
        let now = self.now;
        for commit in self.held_commits.take().unwrap_or_default() {
            match mode {
                "fail" => self.core().on_commit(now, commit.id, Err("disk full".to_owned())),
                _ => self.commit(commit),
            }
        }
        self.held_commits = (mode == "hold").then(Vec::new);
    }

    fn add_node(&mut self, name: &str, line: &Line<'_>) -> Result<(), Box<dyn Error>> {
        if line.label().is_some() {
            self.relabel(name, line)?;
        }
        let info = NodeInfo {
            id: node_id(name),
            http_port: 2,
            rack: format!("/{}", &name[..1]).into(),
            version: "".into(),
        };
        let capacity = line.size("size").unwrap();
        let registration = NodeRegistration {
            info,
            address: None,
            capacity,
            health: Health::default(),
            containers: Vec::new(),
            survivors: Vec::new(),
            applications: Vec::new(),
        };
        let now = self.now;
        self.core().register_node(now, registration.clone())?;
        self.nodes
            .insert(name.to_owned(), Node { registration: Some(registration), ..Node::default() });
        Ok(())
    }

    /// Without `am`, the master is unmanaged. With `count`, it also asks.
    fn submit(&mut self, name: &str, line: &Line<'_>) -> Result<(), creel_rm_core::RmError> {
        let next = ApplicationId { cluster: 1, number: i32::try_from(self.ids.len()).unwrap() + 1 };
        let (id, now) = (*self.ids.entry(name.to_owned()).or_insert(next), self.now);
        let caller = line.caller("alice");
        let submission = Submission {
            name: name.to_owned(),
            queue: line.get("queue").unwrap_or("default".to_owned()),
            priority: line.get("priority"),
            partition: line.label(),
            master: line.size("am").map(|size| vec![Ask::anywhere(0, size, 1)]),
            max_attempts: line.get("attempts"),
            keeps_containers: line.options.contains_key("keep"),
            failure_window: line.get("window"),
            lifetime: line.get("lifetime"),
            tags: line.get("tag").into_iter().collect(),
            ..Submission::new(id, caller.user.clone())
        };
        let _ = self.core().submit(now, &caller, submission, Arc::default())?;
        self.masters.entry(id).or_default().wishes.asks = asks(line);
        Ok(())
    }

    fn show(&mut self, name: &str) -> Printed {
        let view = self.view(name)?;
        let mut parts = vec![format!("{name}: {}", view.state.name())];
        parts.extend(
            view.attempt
                .map(|attempt| attempt.record.id.number)
                .filter(|number| *number > 1)
                .map(|number| format!("attempt {number}")),
        );
        let master = self.master(name);
        let mut by_node = BTreeMap::<&str, usize>::new();
        for node in master.held.values().filter(|_| view.usage.is_some()) {
            *by_node.entry(node).or_default() += 1;
        }
        let places: Vec<_> =
            by_node.iter().map(|(node, count)| format!("{count} on {node}")).collect();
        parts.extend((!places.is_empty()).then(|| format!("holds {}", places.join(" + "))));
        let exits: Vec<_> = master.exits.iter().map(|finished| finished.exit.status.0).collect();
        parts.extend(
            (!master.warned.is_empty()).then(|| format!("warned of {}", master.warned.len())),
        );
        parts.extend((!exits.is_empty()).then(|| format!("heard of exits {exits:?}")));
        Ok(parts.join(", "))
    }

    fn explain(&mut self, name: &str) -> Printed {
        let (id, now) = (self.ids[name], self.now);
        let explanation = self.core().explain(now, id)?;
        let mut lines = vec![format!("{name}: {}", explanation.summary)];
        for limit in explanation.waits.iter().flat_map(|wait| &wait.limits) {
            let holders: Vec<_> =
                limit.holders.iter().map(|holder| self.name_of(holder.id)).collect();
            lines.push(format!("  held by {holders:?}"));
        }
        Ok(lines.join("\n"))
    }

    pub(crate) fn follow_advice(&mut self, name: &str) -> Result<(), Box<dyn Error>> {
        let (id, now) = (self.ids[name], self.now);
        for (key, value) in &self.core().explain(now, id)?.waits[0].advice {
            self.config.set(key, Some(value));
        }
        self.refresh()
    }

    fn show_nodes(&mut self) -> String {
        let types = Arc::clone(&self.core().scheduler().rules().types);
        let nodes = self.core().nodes(|_| true);
        let lines: Vec<_> = nodes
            .iter()
            .map(|node| {
                format!(
                    "{}: {}, {}",
                    node.info.id.host,
                    node.state.name(),
                    types.describe(&node.used)
                )
            })
            .collect();
        lines.join("\n")
    }
}

/// `place` is strict, and `prefer` is not.
fn asks(line: &Line<'_>) -> Vec<Ask> {
    let Some(count) = line.get("count") else { return Vec::new() };
    let size = line.size("size").unwrap_or([1024, 1].into_iter().collect());
    let whole = Ask {
        partition: line.label(),
        ..Ask::anywhere(line.get("rank").unwrap_or(1), size, count)
    };
    let is_strict = line.options.contains_key("place");
    let places = match line.options.get("place").or(line.options.get("prefer")) {
        None => vec!["*".to_owned()],
        Some(rack) if rack.starts_with('/') => vec![(*rack).to_owned(), "*".to_owned()],
        Some(host) => vec![(*host).to_owned(), format!("/{}", &host[..1]), "*".to_owned()],
    };
    let at = |(index, place): (usize, &String)| Ask {
        place: Place::parse(place),
        is_relaxed: index == 0 || !is_strict,
        ..whole.clone()
    };
    places.iter().enumerate().map(at).collect()
}
