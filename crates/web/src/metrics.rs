//! `/metrics`, for Prometheus. Every figure is read afresh for each request.

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::IntoResponse;
use creel_ipc::PortFigures;
use creel_model::{ResourceIndex, ResourceTypes, Resources, Timestamp};
use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, NoLabelSet, prometheus_text};
use prometheus_client::metrics::MetricType;
use prometheus_client::registry::Registry;

use crate::{WebError, WebResult};

const BYTES_IN_MB: f64 = 1_048_576.0;

pub type Labels<'a> = &'a [(&'static str, &'a str)];

/// A metric's name and meaning.
#[derive(Clone, Copy, Debug)]
pub struct Metric {
    name: &'static str,
    help: &'static str,
    kind: MetricType,
}

pub const fn gauge(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help, kind: MetricType::Gauge }
}

/// Its name gets `_total`.
pub const fn counter(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help, kind: MetricType::Counter }
}

pub const fn histogram(name: &'static str, help: &'static str) -> Metric {
    Metric { name, help, kind: MetricType::Histogram }
}

#[derive(Debug)]
enum Sample {
    Count(u64),
    Real(f64),
    /// Each class has its upper end, and how many fell into it alone.
    Spread {
        sum: f64,
        count: u64,
        classes: Vec<(f64, u64)>,
    },
}

type Series = (Vec<(&'static str, String)>, Sample);

#[derive(Debug)]
pub struct Metrics(BTreeMap<&'static str, (Metric, Vec<Series>)>);

#[expect(clippy::cast_precision_loss, reason = "Prometheus keeps every value as a float")]
fn real(number: u64) -> f64 {
    number as f64
}

impl Metrics {
    /// With those that every daemon has.
    pub fn new(role: &str, started_at: Timestamp, ports: &[PortFigures]) -> Self {
        let mut metrics = Self(BTreeMap::new());
        let labels = [("role", role), ("version", env!("CARGO_PKG_VERSION"))];
        metrics.count(gauge("creel_build_info", "The daemon and its release"), &labels, 1);
        let started = gauge("process_start_time_seconds", "When the daemon started");
        metrics.time(started, &[], started_at.since(Timestamp(0)));
        metrics.add_process();
        for port in ports {
            metrics.add_port(port);
        }
        metrics
    }

    fn add_process(&mut self) -> Option<()> {
        let stat = std::fs::read_to_string("/proc/self/stat").ok()?;
        let fields: Vec<_> = stat.rsplit(')').next()?.split_whitespace().collect();
        // By the numbers in proc(5), where the first after the name is the third.
        let number = |field: usize| fields.get(field - 3)?.parse::<u64>().ok();
        let millis = (number(14)? + number(15)?) * 1000 / rustix::param::clock_ticks_per_second();
        let used = counter("process_cpu_seconds", "The processor time that the daemon has used");
        self.time(used, &[], Duration::from_millis(millis));
        let resident = gauge("process_resident_memory_bytes", "The daemon's own memory");
        self.count(resident, &[], number(24)? * rustix::param::page_size() as u64);
        Some(())
    }

    fn add_port(&mut self, PortFigures { port, connections, methods }: &PortFigures) {
        let open = gauge("creel_rpc_connections", "Open connections");
        self.count(open, &[("port", &port.to_string())], *connections);
        for method in methods {
            let labels = &[("method", method.name)];
            let counts = [
                (gauge("creel_rpc_calls_in_flight", "Calls not answered yet"), method.in_flight),
                (counter("creel_rpc_calls", "Calls answered, with any outcome"), method.calls),
                (counter("creel_rpc_failures", "Calls answered with an error"), method.failures),
            ];
            for (metric, count) in counts {
                self.count(metric, labels, count);
            }
            self.time(
                counter("creel_rpc_seconds", "The time that calls took"),
                labels,
                method.time,
            );
        }
    }

    fn add(&mut self, metric: Metric, labels: Labels<'_>, sample: Sample) {
        let labels = labels.iter().map(|(name, value)| (*name, (*value).to_owned())).collect();
        self.0.entry(metric.name).or_insert((metric, Vec::new())).1.push((labels, sample));
    }

    pub fn count(&mut self, metric: Metric, labels: Labels<'_>, count: u64) {
        self.add(metric, labels, Sample::Count(count));
    }

    pub fn measure(&mut self, metric: Metric, labels: Labels<'_>, value: f64) {
        self.add(metric, labels, Sample::Real(value));
    }

    pub fn time(&mut self, metric: Metric, labels: Labels<'_>, time: Duration) {
        self.measure(metric, labels, time.as_secs_f64());
    }

    /// One series for each resource. As in Kubernetes, a label gives the unit, and memory is in bytes.
    pub fn amounts(
        &mut self,
        metric: Metric,
        labels: Labels<'_>,
        amounts: &Resources,
        types: &ResourceTypes,
    ) {
        for resource in types.iter() {
            let (name, unit, scale) = match (resource.index, resource.unit.symbol()) {
                (ResourceIndex::MEMORY, _) => ("memory", "byte", BYTES_IN_MB),
                (ResourceIndex::VCORES, _) => ("vcores", "core", 1.0),
                (_, "") => (&*resource.name, "integer", 1.0),
                (_, symbol) => (&*resource.name, symbol, 1.0),
            };
            let labels = [labels, &[("resource", name), ("unit", unit)]].concat();
            self.measure(metric, &labels, real(amounts.get(resource.index)) * scale);
        }
    }

    /// `within` has bounds in seconds, each with how many were no longer than that.
    pub fn times(
        &mut self,
        metric: Metric,
        labels: Labels<'_>,
        (count, total): (u64, Duration),
        within: impl Iterator<Item = (u64, u64)>,
    ) {
        let bounded = within.map(|(bound, count)| (real(bound), count));
        let mut below = 0;
        let classes = bounded
            .chain([(f64::INFINITY, count)])
            .map(|(bound, count)| (bound, count - std::mem::replace(&mut below, count)));
        let sample = Sample::Spread { sum: total.as_secs_f64(), count, classes: classes.collect() };
        self.add(metric, labels, sample);
    }

    pub fn answer(self) -> WebResult {
        let (mut registry, mut text) = (Registry::default(), String::new());
        registry.register_collector(Box::new(self));
        prometheus_text::encode(&mut text, &registry)
            .map_err(|why| WebError::failed(StatusCode::INTERNAL_SERVER_ERROR, why))?;
        Ok(([(CONTENT_TYPE, prometheus_text::CONTENT_TYPE)], text).into_response())
    }
}

impl Collector for Metrics {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        for (Metric { name, help, kind }, all_series) in self.0.values() {
            let mut family = encoder.encode_descriptor(name, help, None, *kind)?;
            for (labels, sample) in all_series {
                let mut series = family.encode_family(labels)?;
                match (sample, kind) {
                    (Sample::Count(count), MetricType::Counter) => {
                        series.encode_counter::<NoLabelSet, _, u64>(count, None)
                    }
                    (Sample::Real(value), MetricType::Counter) => {
                        series.encode_counter::<NoLabelSet, _, u64>(value, None)
                    }
                    (Sample::Count(count), _) => series.encode_gauge(count),
                    (Sample::Real(value), _) => series.encode_gauge(value),
                    (Sample::Spread { sum, count, classes }, _) => {
                        series.encode_histogram::<NoLabelSet>(*sum, *count, classes, None)
                    }
                }?;
            }
        }
        Ok(())
    }
}
