//! A policy's parameters, as they are stored and as an administrator writes them.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use creel_model::Name;
use serde_json::{Value, json};

use crate::json;

/// A weight is kept in billionths.
const ONE: u64 = 1_000_000_000;
const MAX_WEIGHT: u32 = 1_000_000;
/// Weights that were rounded to come to 1 may miss it by this much.
const TOLERANCE: u64 = ONE / 1_000_000;

/// By member.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Weights(BTreeMap<Name, u64>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameters {
    pub router: Weights,
    /// These two are for Hadoop's `AMRMProxy`, and are only kept.
    pub proxy: Weights,
    pub headroom_alpha: String,
}

#[expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    clippy::cast_precision_loss,
    reason = "the range is checked"
)]
fn read_weight(member: &str, number: Option<f64>) -> Result<(Name, u64), String> {
    let number =
        number.filter(|number| (0.0..=f64::from(MAX_WEIGHT)).contains(number)).ok_or_else(
            || format!("the weight of {member:?} is not a number from 0 to {MAX_WEIGHT}"),
        )?;
    let weight = (number * ONE as f64).round() as u64;
    Ok((member.into(), weight.max(u64::from(number > 0.0))))
}

fn show_weight(weight: u64) -> String {
    let fraction = format!("{:09}", weight % ONE);
    format!("{}.{:0<1}", weight / ONE, fraction.trim_end_matches('0'))
}

impl Weights {
    pub fn of(&self, member: &str) -> u64 {
        self.0.get(member).copied().unwrap_or(0)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn members(&self) -> impl Iterator<Item = &Name> {
        self.0.keys()
    }

    pub(crate) fn come_to_one(&self) -> bool {
        self.0.values().copied().fold(0, u64::saturating_add).abs_diff(ONE) <= TOLERANCE
    }

    /// Up to 3.4, Hadoop writes a list of entries. From 3.5, it writes a field for each member.
    fn read(stored: &Value) -> Result<Self, String> {
        let entries = &stored["entry"];
        let weights: Result<_, _> = if entries.is_array() || entries.is_object() {
            let read = |entry: &Value| {
                read_weight(&json::text(&entry["key"]["id"]), json::real(&entry["value"]))
            };
            json::items(entries).iter().map(read).collect()
        } else {
            let fields = stored.as_object().into_iter().flatten();
            fields.map(|(member, weight)| read_weight(member, json::real(weight))).collect()
        };
        weights.map(Self)
    }

    fn to_stored(&self) -> Value {
        let entry = |(member, weight): (&Name, &u64)| json!({"key": {"id": **member}, "value": show_weight(*weight)});
        json!({"entry": self.0.iter().map(entry).collect::<Value>()})
    }
}

/// `a:0.7,b:0.3`.
impl FromStr for Weights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut weights = BTreeMap::new();
        for item in text.split(',').map(str::trim).filter(|item| !item.is_empty()) {
            let (member, number) =
                item.rsplit_once(':')
                    .filter(|(member, _)| !member.is_empty())
                    .ok_or_else(|| format!("{item:?} is not of the form MEMBER:WEIGHT"))?;
            let (member, weight) = read_weight(member.trim(), number.trim().parse().ok())?;
            if weights.insert(member.clone(), weight).is_some() {
                return Err(format!("{member:?} has two weights"));
            }
        }
        Ok(Self(weights))
    }
}

impl fmt::Display for Weights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let each =
            self.0.iter().map(|(member, weight)| format!("{member}:{}", show_weight(*weight)));
        f.write_str(&each.collect::<Vec<_>>().join(","))
    }
}

impl Parameters {
    /// As an administrator writes them. The last two may be empty.
    pub fn written(router: &str, proxy: &str, headroom_alpha: &str) -> Result<Self, String> {
        let alpha = if headroom_alpha.trim().is_empty() { "1.0" } else { headroom_alpha.trim() };
        if !alpha.parse().is_ok_and(|alpha: f64| (0.0..=1.0).contains(&alpha)) {
            return Err(format!("the headroom alpha {alpha:?} is not a number from 0 to 1"));
        }
        Ok(Self {
            router: router.parse()?,
            proxy: if proxy.trim().is_empty() { router } else { proxy }.parse()?,
            headroom_alpha: alpha.to_owned(),
        })
    }

    pub fn decode(stored: &[u8]) -> Result<Self, String> {
        if stored.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let document =
            json::parse(stored).map_err(|why| format!("its parameters are not JSON: {why}"))?;
        Ok(Self {
            router: Weights::read(&document["routerPolicyWeights"])?,
            proxy: Weights::read(&document["amrmPolicyWeights"])?,
            headroom_alpha: json::text(&document["headroomAlpha"]),
        })
    }

    /// In the form of Hadoop 3.4.
    pub fn encode(&self) -> Vec<u8> {
        let document = json!({
            "routerPolicyWeights": self.router.to_stored(),
            "amrmPolicyWeights": self.proxy.to_stored(),
            "headroomAlpha": self.headroom_alpha,
        });
        document.to_string().into_bytes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_either_release_of_hadoop_stores_is_read() {
        let by_3_4 = r#"{"routerPolicyWeights":{"entry":[{"key":{"id":"1"},"value":"3.0E-5"},{"key":{"id":"a"},"value":"0.7"}]},"amrmPolicyWeights":{"entry":{"key":{"id":"a"},"value":"1.0"}},"headroomAlpha":"1.0"}"#;
        let by_3_5 = r#"{"amrmpolicyWeights":{"a":1.0},"routerPolicyWeights":{"a":0.7,"1":3.0E-5},"amrmPolicyWeights":{"a":1.0},"headroomAlpha":1.0}"#;
        for stored in [by_3_4, by_3_5] {
            let read = Parameters::decode(stored.as_bytes()).unwrap();
            assert_eq!(read.router.to_string(), "1:0.00003,a:0.7");
            assert_eq!((&*read.proxy.to_string(), &*read.headroom_alpha), ("a:1.0", "1.0"));
            assert_eq!(Parameters::decode(&read.encode()), Ok(read));
        }
    }

    #[test]
    fn a_slip_in_a_list_of_weights_is_refused() {
        for text in ["a", ":1", "a:x", "a:-1", "a:NaN", "a:inf", "a:0.5,a:0.5", "a=1"] {
            assert!(text.parse::<Weights>().is_err(), "{text}");
        }
    }
}
