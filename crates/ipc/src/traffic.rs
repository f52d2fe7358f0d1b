//! Counts of each port's connections and calls.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

/// A daemon's ports.
#[derive(Debug, Default)]
pub struct Traffic(Mutex<Vec<(u16, PortTally)>>);

#[derive(Clone, Debug)]
pub struct PortFigures {
    pub port: u16,
    pub connections: u64,
    pub methods: Vec<MethodFigures>,
}

#[derive(Clone, Debug)]
pub struct MethodFigures {
    pub name: &'static str,
    pub in_flight: u64,
    /// Those that have been answered, failures included, and the time that they took together.
    pub calls: u64,
    pub failures: u64,
    pub time: Duration,
}

impl Traffic {
    pub(crate) fn add(&self, port: u16, tally: PortTally) {
        let mut ports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A port that is opened again starts afresh.
        ports.retain(|(own, _)| *own != port);
        ports.push((port, tally));
    }

    pub fn figures(&self) -> Vec<PortFigures> {
        let ports = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let describe = |(port, tally): &(u16, PortTally)| PortFigures {
            port: *port,
            connections: tally.connections.get(),
            methods: tally.methods.iter().map(|method| method.figures()).collect(),
        };
        ports.iter().map(describe).collect()
    }
}

/// How many of something go on now.
#[derive(Clone, Debug, Default)]
pub struct Census(Arc<AtomicU64>);

/// It is counted until it is dropped.
#[derive(Debug)]
pub struct Presence(Census);

impl Census {
    pub fn enter(&self) -> Presence {
        self.0.fetch_add(1, Relaxed);
        Presence(self.clone())
    }

    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.0.0.fetch_sub(1, Relaxed);
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct PortTally {
    pub(crate) connections: Census,
    methods: Vec<Arc<MethodTally>>,
}

impl PortTally {
    pub(crate) fn add_method(&mut self, name: &'static str) -> Arc<MethodTally> {
        let tally = Arc::new(MethodTally { name, ..Default::default() });
        self.methods.push(Arc::clone(&tally));
        tally
    }
}

#[derive(Debug, Default)]
pub(crate) struct MethodTally {
    name: &'static str,
    in_flight: AtomicU64,
    calls: AtomicU64,
    failures: AtomicU64,
    microseconds: AtomicU64,
}

impl MethodTally {
    pub(crate) fn start(self: &Arc<Self>) -> Timer {
        self.in_flight.fetch_add(1, Relaxed);
        Timer { tally: Arc::clone(self), started_at: Instant::now() }
    }

    fn figures(&self) -> MethodFigures {
        MethodFigures {
            name: self.name,
            in_flight: self.in_flight.load(Relaxed),
            calls: self.calls.load(Relaxed),
            failures: self.failures.load(Relaxed),
            time: Duration::from_micros(self.microseconds.load(Relaxed)),
        }
    }
}

/// One call. It is dropped unstopped if the caller hangs up.
pub(crate) struct Timer {
    tally: Arc<MethodTally>,
    started_at: Instant,
}

impl Timer {
    pub(crate) fn stop(self, is_success: bool) {
        let taken = self.started_at.elapsed().as_micros().try_into().unwrap_or(0);
        self.tally.calls.fetch_add(1, Relaxed);
        self.tally.microseconds.fetch_add(taken, Relaxed);
        if !is_success {
            self.tally.failures.fetch_add(1, Relaxed);
        }
    }
}

impl Drop for Timer {
    fn drop(&mut self) {
        self.tally.in_flight.fetch_sub(1, Relaxed);
    }
}
