//! A list that is printed in columns, or as JSON.

use std::io::{self, Write};

use creel_client::printable;
use serde_json::Value;

pub(super) struct Table {
    columns: Vec<&'static str>,
    rows: Vec<Vec<Option<String>>>,
}

impl Table {
    pub(super) fn new<const N: usize>(
        columns: [&'static str; N],
        rows: impl Iterator<Item = [Option<String>; N]>,
    ) -> Self {
        let cells = |row: [Option<String>; N]| row.map(|cell| cell.filter(|text| !text.is_empty()));
        Self { columns: columns.into(), rows: rows.map(|row| cells(row).into()).collect() }
    }

    pub(super) fn to_json(&self) -> Value {
        let object = |row: &Vec<Option<String>>| {
            self.columns.iter().copied().zip(row.clone()).collect::<Value>()
        };
        self.rows.iter().map(object).collect()
    }

    pub(super) fn print(&self, output: &mut impl Write) -> io::Result<()> {
        let show = |cell: &Option<String>| {
            printable(cell.as_deref().unwrap_or("-")).replace(['\n', '\t'], " ")
        };
        let mut lines: Vec<Vec<_>> =
            vec![self.columns.iter().map(|name| name.to_uppercase()).collect()];
        lines.extend(self.rows.iter().map(|row| row.iter().map(show).collect()));
        let width = |column: usize| lines.iter().map(|line| line[column].chars().count()).max();
        let widths: Vec<_> = (0..self.columns.len()).filter_map(width).collect();
        for line in &lines {
            let padded = line
                .iter()
                .zip(&widths)
                .map(|(cell, width)| format!("{cell}{}", " ".repeat(width - cell.chars().count())));
            writeln!(output, "{}", padded.collect::<Vec<_>>().join("  ").trim_end())?;
        }
        Ok(())
    }
}
