use std::fmt;
use std::path::Path;
use std::sync::Arc;

const SHOWN_VALUE_CHARS: usize = 200;

/// Where a value came from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Origin {
    Line { file: Arc<Path>, line: usize },
    File(Arc<Path>),
    Program,
    Default,
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Line { file, line } => write!(f, "{}:{line}", file.display()),
            Self::File(file) => file.display().fmt(f),
            Self::Program => f.write_str("set at run time"),
            Self::Default => f.write_str("not set in any file"),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{origin}: {subject}{problem}")]
pub struct ConfigError {
    origin: Origin,
    subject: String,
    problem: String,
}

impl ConfigError {
    pub fn in_file(file: &Path, problem: impl Into<String>) -> Self {
        Self::at(Origin::File(file.into()), problem)
    }

    pub fn at(origin: Origin, problem: impl Into<String>) -> Self {
        Self { origin, subject: String::new(), problem: problem.into() }
    }

    pub(crate) fn at_key(origin: Origin, key: &str, value: Option<&str>, problem: String) -> Self {
        let is_secret = ["password", "secret", ".auth"].iter().any(|word| key.ends_with(word));
        let subject = match value.filter(|_| !is_secret) {
            Some(value) => {
                format!("{key} = {:?}: ", value.chars().take(SHOWN_VALUE_CHARS).collect::<String>())
            }
            None => format!("{key}: "),
        };
        Self { origin, subject, problem }
    }
}
