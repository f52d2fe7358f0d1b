//! Hadoop's identifiers and their text forms.

use std::fmt;
use std::str::FromStr;

use crate::Name;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{text:?} is not {kind} id, which looks like {example}")]
pub struct IdError {
    text: String,
    kind: &'static str,
    example: &'static str,
}

/// Orders by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ApplicationId {
    /// When the ResourceManager that made the id started.
    pub cluster: i64,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct AttemptId {
    pub application: ApplicationId,
    pub number: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ContainerId {
    pub attempt: AttemptId,
    /// The ResourceManager's epoch above a 40-bit sequence number.
    pub number: i64,
}

/// The address of a node's container port, spelled as the node registered it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId {
    pub host: Name,
    pub port: u16,
}

impl ApplicationId {
    pub fn attempt(self, number: i32) -> AttemptId {
        AttemptId { application: self, number }
    }

    fn from_parts(cluster: &str, number: &str) -> Option<Self> {
        Some(Self { cluster: cluster.parse().ok()?, number: number.parse().ok()? })
    }
}

impl ContainerId {
    const SEQUENCE_BITS: u32 = 40;
    const SEQUENCE_MASK: i64 = (1 << Self::SEQUENCE_BITS) - 1;

    pub fn new(attempt: AttemptId, epoch: u32, sequence: i64) -> Self {
        let number = i64::from(epoch) << Self::SEQUENCE_BITS | sequence & Self::SEQUENCE_MASK;
        Self { attempt, number }
    }

    pub fn application(self) -> ApplicationId {
        self.attempt.application
    }

    pub fn epoch(self) -> i64 {
        self.number >> Self::SEQUENCE_BITS
    }

    pub fn sequence(self) -> i64 {
        self.number & Self::SEQUENCE_MASK
    }
}

impl fmt::Display for ApplicationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "application_{}_{:04}", self.cluster, self.number)
    }
}

impl fmt::Display for AttemptId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ApplicationId { cluster, number } = self.application;
        write!(f, "appattempt_{cluster}_{number:04}_{:06}", self.number)
    }
}

impl fmt::Display for ContainerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("container_")?;
        if self.epoch() > 0 {
            write!(f, "e{:02}_", self.epoch())?;
        }
        let ApplicationId { cluster, number } = self.application();
        write!(f, "{cluster}_{number:04}_{:02}_{:06}", self.attempt.number, self.sequence())
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

fn parse_id<T>(
    text: &str,
    kind: &'static str,
    example: &'static str,
    from_parts: impl FnOnce(&[&str]) -> Option<T>,
) -> Result<T, IdError> {
    let parts: Vec<&str> = text.splitn(7, '_').collect();
    from_parts(&parts).ok_or_else(|| IdError { text: text.to_owned(), kind, example })
}

impl FromStr for ApplicationId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        parse_id(text, "an application", "application_1700000000000_0001", |parts| match parts {
            ["application", cluster, number] => Self::from_parts(cluster, number),
            _ => None,
        })
    }
}

impl FromStr for AttemptId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        parse_id(text, "an attempt", "appattempt_1700000000000_0001_000001", |parts| match parts {
            ["appattempt", cluster, application, number] => {
                Some(ApplicationId::from_parts(cluster, application)?.attempt(number.parse().ok()?))
            }
            _ => None,
        })
    }
}

impl FromStr for ContainerId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        parse_id(text, "a container", "container_1700000000000_0001_01_000001", |parts| {
            let (epoch, rest) = match parts {
                ["container", epoch, rest @ ..] if epoch.starts_with('e') => {
                    (epoch[1..].parse().ok()?, rest)
                }
                ["container", rest @ ..] => (0, rest),
                _ => return None,
            };
            let [cluster, application, attempt, sequence] = rest else { return None };
            let application = ApplicationId::from_parts(cluster, application)?;
            let sequence = sequence.parse().ok()?;
            let id = Self::new(application.attempt(attempt.parse().ok()?), epoch, sequence);
            (id.epoch() == i64::from(epoch) && id.sequence() == sequence).then_some(id)
        })
    }
}

impl FromStr for NodeId {
    type Err = IdError;

    fn from_str(text: &str) -> Result<Self, IdError> {
        let parsed = text
            .rsplit_once(':')
            .and_then(|(host, port)| Some(Self { host: host.into(), port: port.parse().ok()? }));
        parsed.ok_or_else(|| IdError {
            text: text.to_owned(),
            kind: "a node",
            example: "host:8041",
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn text_forms_are_hadoops() {
        let attempt = ApplicationId { cluster: 17, number: 3 }.attempt(2);
        assert_eq!(attempt.application.to_string(), "application_17_0003");
        assert_eq!(attempt.to_string(), "appattempt_17_0003_000002");
        assert_eq!(ContainerId::new(attempt, 0, 5).to_string(), "container_17_0003_02_000005");
        assert_eq!(ContainerId::new(attempt, 1, 5).to_string(), "container_e01_17_0003_02_000005");
    }

    #[test]
    fn a_sequence_that_would_spill_into_the_epoch_is_refused() {
        assert!("container_17_0003_02_1099511627776".parse::<ContainerId>().is_err());
    }

    proptest! {
        #[test]
        fn ids_survive_their_text_form(
            cluster in 0..i64::MAX, number in 0..i32::MAX, epoch in 0..1u32 << 23, sequence in 0..1i64 << 40,
        ) {
            let id = ContainerId::new(ApplicationId { cluster, number }.attempt(number), epoch, sequence);
            prop_assert_eq!(id.to_string().parse(), Ok(id));
            prop_assert_eq!(id.attempt.to_string().parse(), Ok(id.attempt));
            prop_assert_eq!(id.application().to_string().parse(), Ok(id.application()));
        }
    }
}
