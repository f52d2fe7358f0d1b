//! The report, for people. The verdicts come last, where they stay on the screen.

use std::io::{self, Write};

use super::keys::Key;
use super::queues::QueueShares;
use super::{Report, Verdict};
use creel_client::printable;

pub(super) fn print(output: &mut impl Write, report: &Report) -> io::Result<()> {
    for rows in report.queues.chunk_by(|left, right| left.label == right.label) {
        print_tree(output, rows)?;
    }
    let keys = &report.keys;
    writeln!(
        output,
        "{} keys are honoured, and {} are irrelevant here (--json lists them).",
        keys.honoured.len(),
        keys.irrelevant.len()
    )?;
    if !keys.unchecked.is_empty() {
        writeln!(
            output,
            "{} cannot be checked until the error below is mended.",
            keys.unchecked.len()
        )?;
    }
    print_keys(output, "Unsupported", &keys.unsupported)?;
    print_keys(output, "Unknown", &keys.unknown)?;
    if let Some(verdict) = &report.router {
        print_verdict(output, "A router", verdict)?;
    }
    print_verdict(output, "The timeline server", &report.timelineserver)?;
    print_verdict(output, "A NodeManager", &report.nodemanager)?;
    print_verdict(output, "The ResourceManager", &report.resourcemanager)
}

fn print_tree(output: &mut impl Write, rows: &[QueueShares]) -> io::Result<()> {
    let title = match rows.first().map(|row| row.label.as_str()) {
        None | Some("") => "Nodes without a label".to_owned(),
        Some(label) => format!("Label {label}"),
    };
    let share = |percent: Option<f32>, written: &Option<String>| match (percent, written) {
        (Some(percent), Some(written)) => format!("{percent:6.2}% ({written})"),
        (Some(percent), None) => format!("{percent:6.2}%"),
        (None, written) => written.clone().unwrap_or("-".to_owned()),
    };
    let cells = |row: &QueueShares| {
        let name = row.path.rsplit('.').next().unwrap_or_default();
        [
            format!("  {}{name}", "  ".repeat(row.path.matches('.').count())),
            share(row.absolute_capacity, &row.capacity),
            share(row.absolute_maximum_capacity, &row.maximum_capacity),
        ]
    };
    let heading = [title, "Guaranteed".to_owned(), "Maximum".to_owned()];
    let table: Vec<_> = std::iter::once(heading).chain(rows.iter().map(cells)).collect();
    let width =
        |column: usize| table.iter().map(|row| row[column].chars().count()).max().unwrap_or(0);
    // Beyond this, one long name would push every row off the screen.
    let [first, second] = [0, 1].map(|column| width(column).min(100));
    for [name, guaranteed, maximum] in &table {
        writeln!(
            output,
            "{}",
            printable(&format!("{name:first$}  {guaranteed:second$}  {maximum}"))
        )?;
    }
    writeln!(output)
}

fn print_keys(output: &mut impl Write, title: &str, keys: &[Key]) -> io::Result<()> {
    if !keys.is_empty() {
        writeln!(output, "\n{title}:")?;
    }
    for Key { name, note } in keys {
        let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
        writeln!(output, "  {}{}", printable(name), printable(&note))?;
    }
    Ok(())
}

fn print_verdict(output: &mut impl Write, daemon: &str, verdict: &Verdict) -> io::Result<()> {
    let outcome =
        if verdict.refusals.is_empty() { "would start." } else { "would refuse to start:" };
    writeln!(output, "\n{daemon} {outcome}")?;
    for refusal in &verdict.refusals {
        writeln!(output, "  {}", printable(refusal))?;
    }
    for warning in &verdict.warnings {
        writeln!(output, "  warning: {}", printable(warning))?;
    }
    Ok(())
}
