//! Stored records that cannot be read, and what to tell the operator.

use std::fmt;

const MOST_NAMED: usize = 50;

/// Each record's path, with its problem.
#[derive(Debug)]
pub struct Damage(pub(super) Vec<(String, String)>);

impl Damage {
    fn named(&self) -> impl Iterator<Item = &(String, String)> {
        self.0.iter().take(MOST_NAMED)
    }

    pub(crate) fn advice(&self) -> String {
        let paths: Vec<_> = self.named().map(|(path, _)| as_shell_word(path)).collect();
        format!(
            "If the cause is a setting, such as a resource type that was removed, put that back. \
             Otherwise, to go on without these records, run: creel state set-aside {}",
            paths.join(" ")
        )
    }
}

/// Anyone who can reach ZooKeeper can name a record, and the advice is meant to be pasted.
fn as_shell_word(path: &str) -> String {
    if path.chars().all(|c| c.is_ascii_alphanumeric() || "/_.".contains(c)) {
        path.to_owned()
    } else {
        format!("'{}'", path.replace('\'', r"'\''"))
    }
}

impl fmt::Display for Damage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} of its records cannot be read:", self.0.len())?;
        for (path, problem) in self.named() {
            write!(f, "\n  {path}: {problem}")?;
        }
        Ok(())
    }
}
