//! The queues below root: those that are listed, and the templates of those made on demand.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use creel_config::{Config, ConfigError};
use creel_model::Ratio;
use creel_scheduler::{
    Capacity, Claim, Creation, KEY_PREFIX, MAX_QUEUES, Ordering, Origin, Policy, QueueSpec, Rules,
    Template, queue_key,
};

use super::keys::{Context, Keys};
use crate::audit::is_queue_property;

const MAX_DEPTH: usize = 64;
const LEGACY: &str = "auto-create-child-queue";
const FLEXIBLE: &str = "auto-queue-creation-v2";
const DEFAULT_MAX_CHILDREN: u32 = 1000;

pub(super) fn read_root(config: &Config, rules: &Rules) -> Result<QueueSpec, ConfigError> {
    let global = Keys { config, prefixes: vec![KEY_PREFIX.to_owned()] };
    let is_mixed = global.flag("legacy-queue-mode.enabled")? == Some(false);
    let mut reader = Reader {
        config,
        context: Context { types: &rules.types, is_mixed },
        defaults: global.limits(&Policy::default())?,
        created_levels: global.get(&format!("{FLEXIBLE}.maximum-queue-depth"))?.unwrap_or(2),
        queues_read: 0,
    };
    reader.queue("root", "root", 0)
}

struct Reader<'a> {
    config: &'a Config,
    context: Context<'a>,
    defaults: Policy,
    /// How far below a listed parent queues may be made, unless it says otherwise.
    created_levels: usize,
    queues_read: usize,
}

/// A parent that makes queues in the flexible way. `*` in its path stands for any made queue.
struct Maker<'a> {
    path: &'a str,
    spec: &'a QueueSpec,
    levels: usize,
    /// How many names at the end of its path a template's key may give as `*`.
    wildcards: usize,
}

impl<'a> Reader<'a> {
    fn keys(&self, prefixes: Vec<String>) -> Keys<'a> {
        Keys { config: self.config, prefixes }
    }

    fn count_queue(&mut self, key: &str, depth: usize) -> Result<(), ConfigError> {
        self.queues_read += 1;
        if self.queues_read > MAX_QUEUES || depth > MAX_DEPTH {
            let problem = format!("the limit is {MAX_QUEUES} queues, {MAX_DEPTH} deep");
            return Err(self.config.error(key, problem));
        }
        Ok(())
    }

    fn queue(&mut self, path: &str, name: &str, depth: usize) -> Result<QueueSpec, ConfigError> {
        let keys = self.keys(vec![queue_key(path, "")]);
        let mut spec = keys.spec(&self.context, &self.defaults, depth == 0)?;
        name.clone_into(&mut spec.name);

        let list = keys.key("queues");
        for child in self.config.list(&list)? {
            self.count_queue(&list, depth + 1)?;
            if child.contains('.') {
                let problem =
                    format!("the name {child:?} has a dot; list a queue under its own parent");
                return Err(self.config.error(&list, problem));
            }
            spec.children.push(self.queue(&format!("{path}.{child}"), &child, depth + 1)?);
        }
        spec.creation = self.creation(&keys, path, &spec, depth)?.map(Arc::new);
        Ok(spec)
    }

    fn creation(
        &mut self,
        keys: &Keys<'_>,
        path: &str,
        spec: &QueueSpec,
        depth: usize,
    ) -> Result<Option<Creation>, ConfigError> {
        let is_legacy = keys.flag(&format!("{LEGACY}.enabled"))? == Some(true);
        let is_flexible = keys.flag(&format!("{FLEXIBLE}.enabled"))? == Some(true);
        if is_legacy {
            if is_flexible {
                let key = keys.key(&format!("{FLEXIBLE}.enabled"));
                self.config
                    .warn(&key, format!("this has no effect while {LEGACY}.enabled is true"));
            }
            return self.legacy(keys, path).map(Some);
        }
        if !is_flexible {
            return Ok(None);
        }
        let depth_key = keys.key(&format!("{FLEXIBLE}.maximum-queue-depth"));
        let levels = self.config.get(&depth_key)?.unwrap_or(self.created_levels);
        self.count_queue(&depth_key, depth + levels)?;
        self.flexible(keys, &Maker { path, spec, levels, wildcards: levels }).map(Some)
    }

    fn legacy(&self, keys: &Keys<'_>, path: &str) -> Result<Creation, ConfigError> {
        let template = self.keys(vec![queue_key(path, "leaf-queue-template.")]);
        let leaf = template.spec(&self.context, &self.defaults, false)?;
        Ok(Creation {
            max_queues: keys.get(&format!("{LEGACY}.max-queues"))?.unwrap_or(DEFAULT_MAX_CHILDREN),
            refuses_when_full: keys.flag(&format!("{LEGACY}.fail-on-exceeding-parent-capacity"))?
                == Some(true),
            usual: Template { leaf: QueueSpec { origin: Origin::Legacy, ..leaf }, parent: None },
            by_name: BTreeMap::new(),
        })
    }

    fn flexible(&mut self, keys: &Keys<'_>, maker: &Maker<'_>) -> Result<Creation, ConfigError> {
        let mut by_name = BTreeMap::new();
        for name in self.unlisted_names(maker) {
            let template = self.template(maker, &name)?;
            by_name.insert(name, template);
        }
        Ok(Creation {
            max_queues: keys
                .get(&format!("{FLEXIBLE}.max-queues"))?
                .unwrap_or(DEFAULT_MAX_CHILDREN),
            refuses_when_full: false,
            usual: self.template(maker, "*")?,
            by_name,
        })
    }

    /// Children that have keys, and that the parent does not list.
    fn unlisted_names(&self, maker: &Maker<'_>) -> BTreeSet<String> {
        let listed: BTreeSet<_> = maker.spec.children.iter().map(|child| &*child.name).collect();
        let has_property = |rest: &str| {
            rest.match_indices('.').any(|(dot, _)| is_queue_property(&rest[dot + 1..]))
        };
        let prefix = queue_key(maker.path, "");
        let names = self.config.keys_under(&prefix).filter_map(|rest| {
            let (name, _) = rest.split_once('.')?;
            let is_unlisted = name != "*" && !listed.contains(name);
            (is_unlisted && !is_queue_property(rest) && has_property(rest)).then(|| name.to_owned())
        });
        names.collect()
    }

    fn template(&mut self, maker: &Maker<'_>, name: &str) -> Result<Template, ConfigError> {
        self.count_queue(&queue_key(maker.path, &format!("{FLEXIBLE}.enabled")), 0)?;
        let path = format!("{}.{name}", maker.path);
        let own = (!path.contains('*')).then(|| queue_key(&path, ""));
        let keys_for = |kind: &str| {
            let templates = [kind, "template"].into_iter().flat_map(|kind| {
                let patterns = with_wildcards(maker.path, maker.wildcards);
                patterns.map(move |pattern| queue_key(&pattern, &format!("{FLEXIBLE}.{kind}.")))
            });
            self.keys(own.iter().cloned().chain(templates).collect())
        };
        let (leaf_keys, parent_keys) = (keys_for("leaf-template"), keys_for("parent-template"));
        let unlimited =
            Policy { user_factor: None, master_share: Ratio::ONE, ..self.defaults.clone() };
        let mut leaf = self.made_spec(&leaf_keys, &unlimited, maker)?;
        leaf.ordering =
            leaf.ordering.filter(|own| is_for_leaves(*own) || is_for_one_kind(&leaf_keys));
        if maker.levels <= 1 {
            return Ok(Template { leaf, parent: None });
        }
        let mut parent = self.made_spec(&parent_keys, &self.defaults, maker)?;
        parent.ordering =
            parent.ordering.filter(|own| !is_for_leaves(*own) || is_for_one_kind(&parent_keys));
        let below = Maker { path: &path, spec: &parent, levels: maker.levels - 1, ..*maker };
        parent.creation = Some(Arc::new(self.flexible(&parent_keys, &below)?));
        Ok(Template { leaf, parent: Some(parent) })
    }

    /// Without a capacity, it has a weight of one wherever its parent has keys.
    fn made_spec(
        &self,
        keys: &Keys<'_>,
        defaults: &Policy,
        maker: &Maker<'_>,
    ) -> Result<QueueSpec, ConfigError> {
        let mut spec = keys.spec(&self.context, defaults, false)?;
        let expires = keys.flag(&format!("{FLEXIBLE}.queue-auto-removal.enable"))?.unwrap_or(true);
        spec.origin = Origin::Flexible { expires };
        for partition in maker.spec.shares.keys() {
            if spec.labels.as_ref().is_none_or(|labels| labels.admits(partition)) {
                let share = spec.shares.entry(partition.clone()).or_default();
                share.capacity.get_or_insert(Capacity::Uniform(Claim::Weight(Ratio::ONE)));
            }
        }
        Ok(spec)
    }
}

fn is_for_leaves(ordering: Ordering) -> bool {
    matches!(ordering, Ordering::Fifo | Ordering::Fair)
}

/// An ordering that is written for leaves and parents alike goes to the kind that it suits.
fn is_for_one_kind(keys: &Keys<'_>) -> bool {
    keys.key("ordering-policy").contains("-template.")
}

/// The path itself, and then with more and more of its last names as `*`. Root stays.
fn with_wildcards(path: &str, most: usize) -> impl Iterator<Item = String> {
    let names: Vec<&str> = path.split('.').collect();
    (0..=most.min(names.len() - 1))
        .map(move |count| names[..names.len() - count].join(".") + &".*".repeat(count))
}
