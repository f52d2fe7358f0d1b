//! Queue mappings, in both of Hadoop's formats.

use creel_config::{Config, ConfigError};
use creel_scheduler::{Action, Fallback, Mapping, MappingRule, Matcher};
use serde::Deserialize;

use crate::files::local_path;

const FORMAT: &str = "yarn.scheduler.capacity.mapping-rule-format";
const BY_USER: &str = "yarn.scheduler.capacity.queue-mappings";
const BY_APPLICATION: &str = "yarn.scheduler.queue-placement-rules.app-name";
const JSON: &str = "yarn.scheduler.capacity.mapping-rule-json";
const JSON_FILE: &str = "yarn.scheduler.capacity.mapping-rule-json-file";
const MAX_RULES: usize = 100_000;

pub(super) fn read(config: &Config) -> Result<Mapping, ConfigError> {
    check_engines(config)?;
    let (rules, unused) = match config.get::<String>(FORMAT)?.as_deref() {
        None | Some("legacy") => (read_legacy(config)?, [JSON, JSON_FILE]),
        Some("json") => (read_json(config)?, [BY_USER, BY_APPLICATION]),
        Some(_) => return Err(config.error(FORMAT, "it must be legacy or json")),
    };
    for key in unused {
        if config.raw(key).is_some_and(|rules| !rules.trim().is_empty()) {
            config.warn(key, format!("these rules have no effect, because of {FORMAT}"));
        }
    }
    if let Some(rule) = rules.get(MAX_RULES) {
        return Err(config.error(rule.source.0, format!("the limit is {MAX_RULES} rules")));
    }
    let overrides = config.flag(&format!("{BY_USER}-override.enable"))?.unwrap_or(false);
    Ok(Mapping { overrides, rules })
}

/// Hadoop's own two names both stand for the rules here. Any other is a site's Java class.
fn check_engines(config: &Config) -> Result<(), ConfigError> {
    const ENGINES: &str = "yarn.scheduler.queue-placement-rules";
    let is_foreign = |name: &String| {
        !matches!(name.as_str(), "user-group" | "app-name")
            && !name.ends_with(".CSMappingPlacementRule")
    };
    config.list(ENGINES)?.into_iter().find(is_foreign).map_or(Ok(()), |class| {
        Err(config.error(ENGINES, format!("Creel cannot run {class}; write it as {JSON}")))
    })
}

fn read_legacy(config: &Config) -> Result<Vec<MappingRule>, ConfigError> {
    let mut rules = Vec::new();
    for (key, form) in [(BY_USER, "u:user:queue or g:group:queue"), (BY_APPLICATION, "name:queue")]
    {
        let text = config.text(key)?.unwrap_or_default();
        let items = text.split([',', '\n']).map(str::trim).filter(|item| !item.is_empty());
        for (index, item) in items.enumerate() {
            let parts: Vec<_> =
                item.split(':').map(str::trim).filter(|part| !part.is_empty()).collect();
            let (matcher, path) = match (key, &parts[..]) {
                (BY_USER, ["u", "%user", path]) => (Matcher::Anyone, path),
                (BY_USER, ["u", user, path]) => (Matcher::User((*user).to_owned()), path),
                (BY_USER, ["g", group, path]) => (Matcher::Group((*group).to_owned()), path),
                (BY_APPLICATION, [name, path]) => (Matcher::Application((*name).to_owned()), path),
                _ => return Err(config.error(key, format!("{item:?} is not of the form {form}"))),
            };
            rules.push(MappingRule {
                source: (key, index + 1),
                matcher,
                action: Action::Place { path: (*path).to_owned(), may_create: true },
                fallback: Fallback::PlaceInDefault,
            });
        }
    }
    Ok(rules)
}

fn read_json(config: &Config) -> Result<Vec<MappingRule>, ConfigError> {
    let inline = config.get::<String>(JSON)?.filter(|text| !text.is_empty());
    let (key, text) = match (inline, local_path(config, JSON_FILE)?) {
        (Some(text), file) => {
            if file.is_some() {
                config.warn(JSON_FILE, format!("this has no effect while {JSON} is set"));
            }
            (JSON, text)
        }
        (None, Some(file)) => {
            (JSON_FILE, creel_config::read_text(&file).map_err(|why| config.error(JSON_FILE, why))?)
        }
        (None, None) => {
            config.warn(FORMAT, format!("there are no rules, since {JSON} is not set"));
            return Ok(Vec::new());
        }
    };
    let document: JsonRules = serde_json::from_str(&text).map_err(|why| config.error(key, why))?;
    let numbered = document.rules.into_iter().zip(1..);
    let rules = numbered.map(|(rule, number)| {
        if rule.kind == Kind::Application && rule.matches == "*" {
            let problem = "matches only an application that is named *; use the type user";
            config.warn(key, format!("rule {number} {problem}"));
        }
        rule.convert((key, number))
            .map_err(|why| config.error(key, format!("rule {number}: {why}")))
    });
    rules.collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JsonRules {
    #[serde(default)]
    rules: Vec<JsonRule>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct JsonRule {
    #[serde(rename = "type")]
    kind: Kind,
    matches: String,
    policy: Policy,
    parent_queue: Option<String>,
    fallback_result: Option<JsonFallback>,
    /// Hadoop takes `true` with or without quotes.
    create: Option<serde_json::Value>,
    value: Option<String>,
    custom_placement: Option<String>,
}

#[derive(Deserialize, PartialEq, Eq)]
#[serde(rename_all = "camelCase")]
enum Kind {
    User,
    Group,
    Application,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum Policy {
    Specified,
    Reject,
    DefaultQueue,
    User,
    ApplicationName,
    PrimaryGroup,
    PrimaryGroupUser,
    SecondaryGroup,
    SecondaryGroupUser,
    SetDefaultQueue,
    Custom,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum JsonFallback {
    Skip,
    Reject,
    PlaceDefault,
}

impl JsonRule {
    fn convert(self, source: (&'static str, usize)) -> Result<MappingRule, &'static str> {
        let action = self.action()?;
        let matcher = match (self.kind, self.matches.as_str()) {
            (_, "") => return Err("matches is empty"),
            (Kind::Group, "*") => return Err("a group cannot be *; use the type user"),
            (Kind::User, "*") => Matcher::Anyone,
            (Kind::User, _) => Matcher::User(self.matches),
            (Kind::Group, _) => Matcher::Group(self.matches),
            (Kind::Application, _) => Matcher::Application(self.matches),
        };
        let fallback = match self.fallback_result {
            None | Some(JsonFallback::Skip) => Fallback::Skip,
            Some(JsonFallback::Reject) => Fallback::Reject,
            Some(JsonFallback::PlaceDefault) => Fallback::PlaceInDefault,
        };
        Ok(MappingRule { source, matcher, action, fallback })
    }

    fn action(&self) -> Result<Action, &'static str> {
        let below_parent = |rest: &str| match &self.parent_queue {
            Some(parent) => format!("{parent}.{rest}"),
            None => rest.to_owned(),
        };
        let path = match self.policy {
            Policy::Reject => return Ok(Action::Reject),
            Policy::DefaultQueue => return Ok(Action::PlaceInDefault),
            Policy::SetDefaultQueue => {
                return self.value.clone().map(Action::SetDefault).ok_or("it needs a value");
            }
            Policy::Custom => self.custom_placement.clone().ok_or("it needs a customPlacement")?,
            Policy::Specified => "%specified".to_owned(),
            Policy::User => below_parent("%user"),
            Policy::ApplicationName => below_parent("%application"),
            Policy::PrimaryGroup => below_parent("%primary_group"),
            Policy::PrimaryGroupUser => below_parent("%primary_group.%user"),
            Policy::SecondaryGroup => below_parent("%secondary_group"),
            Policy::SecondaryGroupUser => below_parent("%secondary_group.%user"),
        };
        let may_create = self
            .create
            .as_ref()
            .map_or(Some(true), |flag| flag.as_bool().or_else(|| flag.as_str()?.parse().ok()));
        Ok(Action::Place { path, may_create: may_create.ok_or("create must be true or false")? })
    }
}
