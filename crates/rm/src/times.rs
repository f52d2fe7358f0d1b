//! Instants as Hadoop writes them: `2030-01-31T12:00:00.000+0000`.

use creel_model::Timestamp;

use crate::failure::{Failure, Outcome};

/// `None` if it is beyond the year 9999.
pub(crate) fn format(at: Timestamp) -> Option<String> {
    let instant = jiff::Timestamp::from_millisecond(at.0).ok()?;
    Some(instant.strftime("%Y-%m-%dT%H:%M:%S%.3f+0000").to_string())
}

pub(crate) fn parse(text: &str) -> Outcome<Timestamp> {
    let instant: jiff::Timestamp = text.trim().parse().map_err(|_| {
        Failure::invalid(format_args!(
            "{text:?} is not a time such as 2030-01-31T12:00:00.000+0000"
        ))
    })?;
    Ok(Timestamp(instant.as_millisecond()))
}
