//! `/jmx`: figures as Hadoop's JMX servlet gives them.

use std::time::Duration;

use axum::response::Response;
use creel_ipc::PortFigures;
use serde_json::{Map, Value, json};

use crate::{Format, Query, WebError, merged};

const DOMAIN: &str = "Hadoop";
const MAX_PATTERN_BYTES: usize = 4096;

pub type Attributes = Map<String, Value>;

/// Collects the beans that a request asks for, and describes no others.
#[derive(Debug)]
pub struct Beans {
    service: &'static str,
    is_our_domain: bool,
    /// Keys, and patterns for their values.
    wanted: Vec<(String, String)>,
    allows_other_keys: bool,
    attribute: Option<String>,
    found: Vec<Value>,
}

impl Beans {
    /// Takes `?qry=domain:key=value,...`, with `*` and `?`, or `?get=bean::attribute`.
    pub fn new(service: &'static str, query: &Query) -> Result<Self, WebError> {
        let (pattern, attribute) = match query.text("get") {
            Some(get) => {
                let split = get.split_once("::").filter(|(_, name)| !name.is_empty());
                let (bean, name) =
                    split.ok_or(WebError::bad_request("get must be bean::attribute"))?;
                (bean, Some(name.to_owned()))
            }
            None => (query.text("qry").unwrap_or("*:*"), None),
        };
        let malformed = || {
            WebError::bad_request(format!("{pattern:?} is not of the form domain:key=value,..."))
        };
        let split = pattern.split_once(':').filter(|_| pattern.len() <= MAX_PATTERN_BYTES);
        let (domain, keys) = split.ok_or_else(malformed)?;
        let pairs = keys.split(',').filter(|pair| *pair != "*").map(|pair| pair.split_once('='));
        let wanted = pairs.map(|pair| pair.map(|(key, value)| (key.to_owned(), value.to_owned())));
        Ok(Self {
            service,
            is_our_domain: matches(domain, DOMAIN),
            wanted: wanted.collect::<Option<_>>().ok_or_else(malformed)?,
            allows_other_keys: keys.split(',').any(|pair| pair == "*"),
            attribute,
            found: Vec::new(),
        })
    }

    /// Whether any bean of this name could be wanted.
    pub fn may_want(&self, name: &str) -> bool {
        let rules_out =
            |(key, pattern): &(String, String)| key == "name" && !matches(pattern, name);
        self.is_our_domain && !self.wanted.iter().any(rules_out)
    }

    /// `keys` follow the service and the name, in this order.
    pub fn offer(
        &mut self,
        name: &str,
        keys: &[(String, String)],
        describe: impl FnOnce(&mut Attributes),
    ) {
        // These would end a value in a bean's name, and users choose some of the names.
        let plain = |value: &str| value.replace([',', '=', ':', '"', '*', '?', '\n'], "_");
        let own = keys.iter().map(|(key, value)| (key.as_str(), plain(value)));
        let keys: Vec<_> = [("service", self.service.to_owned()), ("name", name.to_owned())]
            .into_iter()
            .chain(own)
            .collect();
        let has = |(key, pattern): &(String, String)| {
            keys.iter().any(|(own, value)| own == key && matches(pattern, value))
        };
        if !self.is_our_domain
            || !self.wanted.iter().all(has)
            || !(self.allows_other_keys || self.wanted.len() == keys.len())
        {
            return;
        }
        let pairs: Vec<_> = keys.iter().map(|(key, value)| format!("{key}={value}")).collect();
        let mut attributes = Attributes::new();
        attributes.insert("name".to_owned(), format!("{DOMAIN}:{}", pairs.join(",")).into());
        attributes.insert("modelerType".to_owned(), pairs[1..].join(",")["name=".len()..].into());
        describe(&mut attributes);
        if let Some(only) = &self.attribute {
            attributes
                .retain(|name, _| matches!(name.as_str(), "name" | "modelerType") || name == only);
        }
        self.found.push(attributes.into());
    }

    /// A bean with no more keys, whose attributes are an object's fields.
    pub fn offer_plain(&mut self, name: &str, describe: impl FnOnce() -> Value) {
        self.offer(name, &[], |attributes| {
            if let Value::Object(fields) = describe() {
                attributes.extend(fields);
            }
        });
    }

    pub fn offer_traffic(&mut self, ports: &[PortFigures]) {
        for PortFigures { port, connections, methods } in ports {
            self.offer_plain(&format!("RpcActivityForPort{port}"), || {
                let calls = methods.iter().map(|method| method.calls).sum();
                let time = methods.iter().map(|method| method.time).sum();
                let own = json!({
                    "tag.port": port.to_string(),
                    "CallQueueLength": methods.iter().map(|method| method.in_flight).sum::<u64>(),
                    "NumOpenConnections": connections,
                });
                merged(own, rate("RpcProcessingTime", calls, time))
            });
            self.offer_plain(&format!("RpcDetailedActivityForPort{port}"), || {
                let rates = methods.iter().map(|method| {
                    let (initial, rest) = method.name.split_at(1);
                    rate(&(initial.to_uppercase() + rest), method.calls, method.time)
                });
                rates.fold(json!({"tag.port": port.to_string()}), merged)
            });
        }
    }

    pub fn answer(self) -> Result<Response, WebError> {
        if let Some(name) =
            self.attribute.filter(|name| self.found.iter().any(|bean| bean[name].is_null()))
        {
            return Err(WebError::not_found(format!("the bean has no attribute {name}")));
        }
        let beans = Map::from_iter([("beans".to_owned(), self.found.into())]);
        Ok(Format::Json.bare("beans", &beans.into()))
    }
}

/// How often something has happened since the start, and its mean time in milliseconds.
#[expect(clippy::cast_precision_loss, reason = "for display")]
pub fn rate(name: &str, count: u64, total: Duration) -> Value {
    json!({
        format!("{name}NumOps"): count,
        format!("{name}AvgTime"): total.as_secs_f64() * 1000.0 / count.max(1) as f64,
    })
}

/// `*` is any text, and `?` any one character.
fn matches(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatch::new(pattern).matches(text)
}
