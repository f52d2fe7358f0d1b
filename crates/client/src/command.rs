//! Gets a command line to a container unchanged.
//!
//! A node replaces markers such as `{{` and `<LOG_DIR>` in the command, and then passes it through
//! bash twice, first inside double quotes. So every byte that could matter travels as a `\x` escape.

use std::fmt::Write as _;

use creel_web::output::Channel;

/// The words of a launch context's command.
pub(crate) fn launch_words(command: &[String]) -> Vec<String> {
    let redirect = |channel: Channel| {
        format!(r#"{}>\"\${{LOG_DIRS%%,*}}\"/{}"#, channel as u8, channel.file_name())
    };
    let redirects = Channel::ALL.into_iter().map(redirect);
    ["exec".to_owned(), "--".to_owned()]
        .into_iter()
        .chain(command.iter().map(|word| escape(word)))
        .chain(redirects)
        .collect()
}

fn escape(word: &str) -> String {
    let mut escaped = String::from(r"\$'");
    for byte in word.bytes() {
        if byte.is_ascii_alphanumeric() || b" +,-./:=@_".contains(&byte) {
            escaped.push(byte.into());
        } else {
            let _ = write!(escaped, r"\\x{byte:02x}");
        }
    }
    escaped + "'"
}
