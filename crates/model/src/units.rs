//! Hadoop's units, and the one parser for an amount that carries one.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use crate::{MAX_AMOUNT, ResourceError};

/// One of Hadoop's decimal or binary prefixes, or none.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unit {
    symbol: &'static str,
    /// The size in the smallest unit, so that every conversion is one exact fraction.
    picos: u128,
}

const ONE: u128 = 1_000_000_000_000;

const UNITS: [Unit; 15] = [
    Unit::NONE,
    Unit { symbol: "p", picos: 1 },
    Unit { symbol: "n", picos: 1000 },
    Unit { symbol: "u", picos: 1000_u128.pow(2) },
    Unit { symbol: "m", picos: 1000_u128.pow(3) },
    Unit { symbol: "k", picos: ONE * 1000 },
    Unit { symbol: "M", picos: ONE * 1000_u128.pow(2) },
    Unit { symbol: "G", picos: ONE * 1000_u128.pow(3) },
    Unit { symbol: "T", picos: ONE * 1000_u128.pow(4) },
    Unit { symbol: "P", picos: ONE * 1000_u128.pow(5) },
    Unit { symbol: "Ki", picos: ONE << 10 },
    Unit::MEBI,
    Unit { symbol: "Gi", picos: ONE << 30 },
    Unit { symbol: "Ti", picos: ONE << 40 },
    Unit { symbol: "Pi", picos: ONE << 50 },
];

impl Unit {
    pub const NONE: Self = Self { symbol: "", picos: ONE };
    pub const MEBI: Self = Self { symbol: "Mi", picos: ONE << 20 };

    pub fn symbol(self) -> &'static str {
        self.symbol
    }
}

/// By size.
impl Ord for Unit {
    fn cmp(&self, other: &Self) -> Ordering {
        self.picos.cmp(&other.picos)
    }
}

impl PartialOrd for Unit {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl FromStr for Unit {
    type Err = ResourceError;

    fn from_str(symbol: &str) -> Result<Self, ResourceError> {
        let known = UNITS.iter().find(|unit| unit.symbol == symbol);
        known.copied().ok_or_else(|| ResourceError::UnknownUnit(symbol.to_owned()))
    }
}

/// An amount as someone wrote it: `4`, `4Gi`, `500 m`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quantity {
    pub value: u64,
    /// Without one, the amount is in its resource's own unit.
    pub unit: Option<Unit>,
}

impl Quantity {
    /// Rounds down, as Hadoop does: `1G` is 953 in `Mi`.
    pub fn in_unit(self, target: Unit) -> Result<u64, ResourceError> {
        let source = self.unit.unwrap_or(target);
        let converted = if source == target {
            Some(u128::from(self.value))
        } else {
            // Every unit is a power of two times a power of five. Cancelling both keeps any
            // product whose result would fit from overflowing.
            let (mut up, mut down) = (source.picos, target.picos);
            for factor in [2, 5] {
                while up % factor == 0 && down % factor == 0 {
                    (up, down) = (up / factor, down / factor);
                }
            }
            u128::from(self.value).checked_mul(up).map(|scaled| scaled / down)
        };
        converted
            .and_then(|amount| u64::try_from(amount).ok())
            .filter(|amount| *amount <= MAX_AMOUNT)
            .ok_or_else(|| ResourceError::TooLarge(self.to_string()))
    }
}

impl FromStr for Quantity {
    type Err = ResourceError;

    fn from_str(text: &str) -> Result<Self, ResourceError> {
        let text = text.trim();
        let digits_end = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
        let (digits, symbol) = (&text[..digits_end], text[digits_end..].trim_start());
        if digits.is_empty() || !symbol.chars().all(char::is_alphabetic) {
            return Err(ResourceError::NotAnAmount(text.to_owned()));
        }
        Ok(Self {
            value: digits.parse().map_err(|_| ResourceError::TooLarge(text.to_owned()))?,
            unit: if symbol.is_empty() { None } else { Some(symbol.parse()?) },
        })
    }
}

impl fmt::Display for Quantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.value, self.unit.map_or("", Unit::symbol))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn convert(text: &str, target: &str) -> Result<u64, ResourceError> {
        text.parse::<Quantity>()?.in_unit(target.parse()?)
    }

    #[test]
    fn amounts_convert_as_in_hadoop() {
        assert_eq!(convert("4Gi", "Mi"), Ok(4096));
        assert_eq!(convert("1G", "Mi"), Ok(953));
        assert_eq!(convert(" 512 ", "Mi"), Ok(512));
        assert_eq!(convert("2500 m", ""), Ok(2));
        assert_eq!(convert("8191Pi", ""), Ok(8191 << 50));
        assert_eq!(convert("9223372036854775807Ki", "Mi"), Ok(MAX_AMOUNT >> 10));
    }

    #[test]
    fn bad_amounts_say_what_is_wrong() {
        assert_eq!(convert("4GB", "Mi"), Err(ResourceError::UnknownUnit("GB".into())));
        assert_eq!(convert("1.5Gi", "Mi"), Err(ResourceError::NotAnAmount("1.5Gi".into())));
        assert_eq!(convert("-1", ""), Err(ResourceError::NotAnAmount("-1".into())));
        assert_eq!(convert("8192Pi", ""), Err(ResourceError::TooLarge("8192Pi".into())));
        assert!(matches!(convert("9223372036854775808", ""), Err(ResourceError::TooLarge(_))));
    }
}
