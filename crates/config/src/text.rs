//! From a file's bytes to text that is safe to parse.

use std::collections::BTreeMap;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use regex_lite::Regex;

const MAX_ENTITY_BYTES: u64 = 64 << 20;
const MAX_ENTITY_DEPTH: usize = 10;

/// A byte order mark or the declaration decides, and otherwise it is UTF-8.
/// The error is a line number and what is wrong there.
pub(crate) fn decode(bytes: &[u8]) -> Result<String, (usize, String)> {
    let encoding = match bytes {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        _ => declared_encoding(bytes).map_err(|problem| (1, problem))?,
    };
    let (text, encoding, is_damaged) = encoding.decode(bytes);
    if is_damaged {
        let line = text
            .split(char::REPLACEMENT_CHARACTER)
            .next()
            .unwrap_or_default()
            .matches('\n')
            .count()
            + 1;
        return Err((
            line,
            format!(
                "the text is not {}; save it as UTF-8, or declare its encoding",
                encoding.name()
            ),
        ));
    }
    Ok(text.into_owned())
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding, String> {
    let declaration =
        bytes.strip_prefix(b"<?xml").and_then(|rest| rest.split(|byte| *byte == b'>').next());
    let declaration = String::from_utf8_lossy(declaration.unwrap_or_default());
    let Some(label) =
        declaration.split("encoding").nth(1).and_then(|rest| rest.split(['"', '\'']).nth(1))
    else {
        return Ok(UTF_8);
    };
    // We have just read the declaration as ASCII, so a file that claims UTF-16 there is not.
    let known = Encoding::for_label(label.as_bytes()).map(Encoding::output_encoding);
    known.ok_or_else(|| format!("the encoding {label:?} is unknown"))
}

/// The parser bounds how deeply entities nest, but not how large they make the document.
pub(crate) fn check_entity_expansion(text: &str) -> Result<(), String> {
    if !text.contains("<!ENTITY") {
        return Ok(());
    }
    let pattern = Regex::new(r#"<!ENTITY\s+([^\s%]+)\s+(?:"([^"]*)"|'([^']*)')"#)
        .expect("the pattern is valid");
    let definitions: Vec<(&str, &str)> =
        pattern.captures_iter(text).map(|found| found.extract().1).map(Into::into).collect();
    let mut sizes = BTreeMap::new();
    for _ in 0..=MAX_ENTITY_DEPTH {
        for (name, value) in &definitions {
            let size = referenced_bytes(value, &sizes).saturating_add(value.len() as u64);
            sizes
                .entry(*name)
                .and_modify(|known: &mut u64| *known = size.max(*known))
                .or_insert(size);
        }
    }
    if referenced_bytes(text, &sizes) > MAX_ENTITY_BYTES {
        return Err(format!("its entities expand to more than {MAX_ENTITY_BYTES} bytes"));
    }
    Ok(())
}

fn referenced_bytes(text: &str, sizes: &BTreeMap<&str, u64>) -> u64 {
    let names = text.split('&').skip(1).filter_map(|rest| Some(rest.split_once(';')?.0));
    names.filter_map(|name| sizes.get(name)).fold(0, |sum, size| sum.saturating_add(*size))
}
