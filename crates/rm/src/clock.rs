use std::time::{Instant, SystemTime};

use creel_model::Timestamp;

/// The wall clock at the start, moved on by the monotonic one. So setting the machine's clock
/// cannot make every node and master seem dead at once.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clock {
    wall: Timestamp,
    monotonic: Instant,
}

impl Clock {
    pub(crate) fn start() -> Self {
        Self { wall: SystemTime::now().into(), monotonic: Instant::now() }
    }

    pub(crate) fn now(self) -> Timestamp {
        self.wall + self.monotonic.elapsed()
    }
}
