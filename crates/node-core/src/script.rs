//! The script that starts a container's command.
//!
//! Clients write the command and the environment for exactly Hadoop's two passes through bash, so
//! their text goes in unescaped. Whatever the node adds is quoted.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write as _;

use crate::LaunchSpec;

const ADD_OPENS: &str = "--add-opens=java.base/java.lang=ALL-UNNAMED";

type Variables = Vec<(String, String)>;

#[derive(Debug)]
pub struct Script<'a> {
    pub spec: &'a LaunchSpec,
    pub log_folder: &'a str,
    /// From the node's environment. The job may override them.
    pub inherited: &'a [(String, String)],
    /// The node's own. The job may not override them.
    pub own: &'a [(String, String)],
    /// Shell text that the site appends to the job's variables.
    pub site: &'a [(String, String)],
    /// Put in front of `PATH`.
    pub forced_path: &'a str,
    /// Whether the JVM that containers use is modular, which `<ADD_OPENS>` depends on.
    pub java_has_modules: bool,
}

/// One word that the shell takes literally.
pub fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

impl Script<'_> {
    /// Fails on a name that the shell cannot export.
    pub fn render(&self) -> Result<String, String> {
        let mut script = String::from("#!/bin/bash\nset -o pipefail -e\n");
        for (name, value) in self.inherited.iter().chain(self.own) {
            let _ = writeln!(script, "export {}={}", checked(name)?, quote(value));
        }
        script.push_str("export JVM_PID=\"$$\"\n");
        let variables = self.job_variables();
        for name in in_dependency_order(&variables) {
            let _ = writeln!(script, "export {}=\"{}\"", checked(name)?, variables[name]);
        }
        if !self.forced_path.is_empty() {
            let _ = writeln!(script, "export PATH={}\":$PATH\"", quote(self.forced_path));
        }
        let _ =
            writeln!(script, "exec /bin/bash -c \"{}\"", self.expand(&self.spec.command.join(" ")));
        Ok(script)
    }

    /// The environment that the script would make, but for `JVM_PID`, if no shell is needed to
    /// find it. A later variable replaces an earlier one of its name.
    pub fn plain_variables(&self) -> Option<Variables> {
        let jobs = self.job_variables();
        let is_shell_text = |value: &String| value.contains(['$', '`', '\\', '"']);
        if jobs.values().any(is_shell_text) || !self.forced_path.is_empty() {
            return None;
        }
        let jobs = jobs.into_iter().map(|(name, value)| (name.to_owned(), value));
        let all: Vec<_> = self.inherited.iter().chain(self.own).cloned().chain(jobs).collect();
        all.iter().all(|(name, _)| checked(name).is_ok()).then_some(all)
    }

    fn job_variables(&self) -> BTreeMap<&str, String> {
        let is_the_nodes =
            |name: &str| name == "JVM_PID" || self.own.iter().any(|(own, _)| own == name);
        let allowed = self.spec.environment.iter().filter(|(name, _)| !is_the_nodes(name));
        let mut variables: BTreeMap<&str, String> =
            allowed.map(|(name, value)| (name.as_str(), self.expand(value))).collect();
        for (name, addition) in self.site {
            // `X=$X` only passes the job's value on.
            if addition.strip_prefix('$') != Some(name) {
                let addition = self.expand(addition);
                variables
                    .entry(name)
                    .and_modify(|value| *value = format!("{value}:{addition}"))
                    .or_insert(addition);
            }
        }
        variables
    }

    fn expand(&self, text: &str) -> String {
        text.replace("<CPS>", ":")
            .replace("<ADD_OPENS>", if self.java_has_modules { ADD_OPENS } else { "" })
            .replace("{{", "$")
            .replace("}}", "")
            .replace("<LOG_DIR>", self.log_folder)
    }
}

fn is_name_part(character: char) -> bool {
    character.is_ascii_alphanumeric() || character == '_'
}

fn checked(name: &str) -> Result<&str, String> {
    let is_valid =
        name.starts_with(|first: char| !first.is_ascii_digit()) && name.chars().all(is_name_part);
    if is_valid {
        Ok(name)
    } else {
        Err(format!("{name:?} cannot be the name of an environment variable"))
    }
}

fn mentioned(value: &str) -> impl Iterator<Item = &str> {
    let after_dollars =
        value.split('$').skip(1).map(|rest| rest.trim_start_matches(['{', '#', '!']));
    after_dollars.filter_map(|rest| rest.split(|character| !is_name_part(character)).next())
}

/// Each variable comes after those that it mentions, except round a loop.
fn in_dependency_order<'a>(variables: &BTreeMap<&'a str, String>) -> Vec<&'a str> {
    let (mut order, mut seen) = (Vec::new(), BTreeSet::new());
    let mut pending: Vec<(&str, bool)> =
        variables.keys().rev().map(|name| (*name, false)).collect();
    while let Some((name, is_ready)) = pending.pop() {
        if is_ready {
            order.push(name);
        } else if seen.insert(name) {
            pending.push((name, true));
            let needed =
                mentioned(&variables[name]).filter_map(|other| variables.get_key_value(other));
            pending.extend(needed.map(|(other, _)| (*other, false)));
        }
    }
    order
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pairs(pairs: &[(&str, &str)]) -> Vec<(String, String)> {
        pairs.iter().map(|(name, value)| ((*name).to_owned(), (*value).to_owned())).collect()
    }

    /// The script, and the plain variables.
    fn launch(environment: &[(&str, &str)]) -> (Result<String, String>, Option<Variables>) {
        let command =
            vec!["{{JAVA_HOME}}/java".into(), "<ADD_OPENS>".into(), "1><LOG_DIR>/out".into()];
        let spec = LaunchSpec {
            environment: pairs(environment).into_iter().collect(),
            command,
            ..Default::default()
        };
        let script = Script {
            spec: &spec,
            log_folder: "/logs",
            inherited: &pairs(&[("JAVA_HOME", "/jdk")]),
            own: &pairs(&[("USER", "o'$(brien)")]),
            site: &pairs(&[("ARENAS", "$ARENAS"), ("Z", "/site")]),
            forced_path: "",
            java_has_modules: true,
        };
        (script.render(), script.plain_variables())
    }

    fn render(environment: &[(&str, &str)]) -> Result<String, String> {
        launch(environment).0
    }

    #[test]
    fn only_variables_without_shell_text_are_plain() {
        let plain = |name, value| launch(&[(name, value)]).1;
        let expected = [("JAVA_HOME", "/jdk"), ("USER", "o'$(brien)"), ("Z", "it's:/logs:/site")];
        assert_eq!(plain("Z", "it's<CPS><LOG_DIR>"), Some(pairs(&expected)));
        for (name, value) in
            [("A", "$B"), ("A", "{{B}}"), ("A", "`b`"), ("A", r"\\"), ("A", "\"\""), ("a.b", "")]
        {
            assert_eq!(plain(name, value), None, "{name}={value}");
        }
    }

    #[test]
    fn the_job_writes_shell_text_and_the_node_does_not() {
        let script = render(&[("A", "${Z}<CPS>{{PWD}}"), ("Z", "z"), ("USER", "root")]).unwrap();
        let expected = r#"#!/bin/bash
set -o pipefail -e
export JAVA_HOME='/jdk'
export USER='o'\''$(brien)'
export JVM_PID="$$"
export Z="z:/site"
export A="${Z}:$PWD"
exec /bin/bash -c "$JAVA_HOME/java --add-opens=java.base/java.lang=ALL-UNNAMED 1>/logs/out"
"#;
        assert_eq!(script, expected);
    }

    #[test]
    fn a_name_that_the_shell_cannot_export_is_refused() {
        assert!(render(&[("a.b", "1")]).unwrap_err().contains("\"a.b\""));
    }
}
