//! `${key}`, `${env.NAME}` and `${env.NAME:-default}`.

use std::collections::BTreeMap;
use std::ops::Range;

use nix::unistd::{User, getuid};

use crate::Config;

const MAX_SUBSTITUTIONS: usize = 20;
const MAX_EXPANDED_BYTES: usize = 16 << 20;

/// What a Java process would know of its surroundings.
#[derive(Clone, Debug, Default)]
pub struct Environment {
    pub variables: BTreeMap<String, String>,
    /// Java's system properties, which win over the files' keys as variables.
    pub properties: BTreeMap<String, String>,
}

impl Environment {
    pub fn of_this_process() -> Self {
        let readable = std::env::vars_os()
            .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        let variables: BTreeMap<String, String> = readable.collect();
        let variable = |name: &str| variables.get(name).filter(|value| !value.is_empty()).cloned();
        let account = User::from_uid(getuid()).ok().flatten();
        let logs = variable("HADOOP_LOG_DIR").or_else(|| Some(variable("HADOOP_HOME")? + "/logs"));
        let logs = logs.unwrap_or_else(|| "${hadoop.tmp.dir}/logs".to_owned());
        let known = [
            (
                "user.name",
                account
                    .as_ref()
                    .map_or_else(|| getuid().to_string(), |account| account.name.clone()),
            ),
            (
                "user.home",
                account.map(|account| account.dir.display().to_string()).unwrap_or_default(),
            ),
            ("user.dir", std::env::current_dir().unwrap_or_default().display().to_string()),
            ("java.io.tmpdir", "/tmp".to_owned()),
            ("file.separator", "/".to_owned()),
            ("path.separator", ":".to_owned()),
            ("hadoop.log.dir", logs.clone()),
            ("yarn.log.dir", logs),
        ];
        let mut properties = BTreeMap::from(known.map(|(name, value)| (name.to_owned(), value)));
        properties.extend(variable("HADOOP_HOME").map(|home| ("hadoop.home.dir".to_owned(), home)));
        for option in variable("HADOOP_OPTS").unwrap_or_default().split_whitespace() {
            let property = option.strip_prefix("-D").and_then(|property| property.split_once('='));
            properties.extend(property.map(|(name, value)| (name.to_owned(), value.to_owned())));
        }
        Self { variables, properties }
    }

    /// The name by which Hadoop's clients would call themselves.
    pub fn user(&self) -> &str {
        let chosen = self.variables.get("HADOOP_USER_NAME").filter(|name| !name.is_empty());
        chosen.or(self.properties.get("user.name")).map_or("", String::as_str)
    }

    fn variable<'a>(&'a self, expression: &'a str) -> Option<&'a str> {
        let lookup = |name| self.variables.get(name).map(String::as_str);
        let Some((name, fallback)) = expression.split_once('-') else { return lookup(expression) };
        match name.strip_suffix(':') {
            Some(name) => lookup(name).filter(|value| !value.is_empty()).or(Some(fallback)),
            None => lookup(name).or(Some(fallback)),
        }
    }
}

/// An unknown name stays, and stops the expansion of all that follows it.
pub(crate) fn expand(original: &str, config: &Config) -> Result<String, String> {
    let mut text = original.to_owned();
    for _ in 0..MAX_SUBSTITUTIONS {
        let Some(reference) = first_reference(&text) else { return Ok(text) };
        let name = &text[reference.start + 2..reference.end - 1];
        let from_outside = match name.strip_prefix("env.") {
            Some(expression) => config.environment.variable(expression),
            None => config.environment.properties.get(name).map(String::as_str),
        };
        let Some(value) = from_outside.or_else(|| config.raw(name)).map(str::to_owned) else {
            return Ok(text);
        };
        if value.contains(&text[reference.clone()]) {
            return Ok(original.to_owned());
        }
        text.replace_range(reference, &value);
        if text.len() > MAX_EXPANDED_BYTES {
            return Err(format!("its variables expand to more than {MAX_EXPANDED_BYTES} bytes"));
        }
    }
    Err(format!(
        "its variables need {MAX_SUBSTITUTIONS} substitutions or more; do they form a loop?"
    ))
}

/// The first innermost `${name}`, where the name is not empty and has no space or `$`.
fn first_reference(text: &str) -> Option<Range<usize>> {
    for (start, _) in text.match_indices("${") {
        let name = &text[start + 2..];
        let length = name.find(['}', ' ', '$'])?;
        if length > 0 && name[length..].starts_with('}') {
            return Some(start..start + length + 3);
        }
    }
    None
}
