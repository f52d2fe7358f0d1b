//! Plays the text files beside this one against the ResourceManager's core.
//!
//! Each line is a command, and the `>` lines below it are what it must print. `set KEY = VALUE`
//! lines come first, with `cs.`, `rm.` and `pre.` for the long prefixes. After every command, nodes and
//! masters exchange a few heartbeats. `CREEL_BLESS=1` rewrites the `>` lines, for review.
#![cfg(test)]

mod advice;
mod commands;
mod contest;
mod operator;
mod preemption;
mod short_cuts;
mod stage;

use std::fmt::Write as _;
use std::path::Path;

use stage::Stage;

/// The transcript as it really goes. A blank line and `#` start a new scenario on a new cluster.
fn play(script: &str) -> String {
    let (mut transcript, mut stage) = (String::new(), Stage::default());
    let mut previous = "";
    for line in script.lines().filter(|line| !line.starts_with('>')) {
        writeln!(transcript, "{line}").unwrap();
        if line.starts_with('#') && previous.is_empty() {
            stage = Stage::default();
        } else if !line.is_empty() && !line.starts_with('#') {
            for printed in stage.perform(line).lines() {
                writeln!(transcript, "> {printed}").unwrap();
            }
        }
        previous = line;
    }
    transcript
}

#[test]
fn scenarios_print_what_their_files_say() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/scenarios");
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files: Vec<_> =
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "txt")).collect();
    assert!(!files.is_empty());
    for file in files {
        let expected = std::fs::read_to_string(&file).unwrap();
        let actual = play(&expected);
        if std::env::var_os("CREEL_BLESS").is_some() {
            std::fs::write(&file, actual).unwrap();
            continue;
        }
        for (number, (actual, expected)) in
            actual.lines().chain([""]).zip(expected.lines().chain([""])).enumerate()
        {
            assert_eq!(actual, expected, "{}:{}", file.display(), number + 1);
        }
    }
}
