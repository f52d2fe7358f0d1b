/// Other people's text, with nothing left in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    let is_obeyed = |character: char| character.is_control() && !matches!(character, '\n' | '\t');
    text.replace(is_obeyed, "\u{fffd}")
}
