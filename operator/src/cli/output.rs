//! What is printed, and how a command ends.

use std::{
    env,
    io::{self, IsTerminal, Write},
    process::ExitCode,
};

use anyhow::{Context, Result};
use clap::builder::styling::{AnsiColor, Style};
use holdfast_planner::model::text;
use jiff::SignedDuration;
use serde::Serialize;

use crate::source::yaml;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const BUSY: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const NOTE: Style = AnsiColor::Cyan.on_default();

/// The exit codes. Scripts depend on them.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Exit {
    Success = 0,
    /// The command could not do its work.
    Error = 1,
    Changes = 2,
    /// A revision would be refused, or an Installation is Stalled.
    Stopped = 3,
    TimedOut = 4,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

#[derive(Clone, Copy, clap::Args)]
pub struct Output {
    /// Print for a program, not for a person
    #[arg(short = 'o', long = "output", value_enum)]
    pub format: Option<Format>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    Json,
    Yaml,
}

impl Output {
    /// Prints `data` in the format that was asked for, or else its `lines`.
    pub fn show(self, data: &impl Serialize, lines: impl FnOnce() -> Vec<Line>) -> Result<()> {
        match self.format {
            Some(Format::Json) => print(&text::escaped(&format!(
                "{:#}\n",
                serde_json::to_value(data)?
            ))),
            Some(Format::Yaml) => print(&yaml::write(&serde_json::to_value(data)?)),
            None => print_lines(&lines()),
        }
    }
}

/// Much of what is shown comes from manifests and pods. It reaches the terminal only through here.
#[derive(Clone, Default, PartialEq)]
pub struct Line(Vec<(Style, String)>);

impl Line {
    pub fn of(style: Style, text: impl AsRef<str>) -> Self {
        Self::default().and(style, text)
    }

    pub fn and(mut self, style: Style, text: impl AsRef<str>) -> Self {
        self.0.push((style, safe(text.as_ref())));
        self
    }

    pub fn then(mut self, rest: Self) -> Self {
        self.0.extend(rest.0);
        self
    }

    fn width(&self) -> usize {
        self.0.iter().map(|(_, text)| text.chars().count()).sum()
    }

    fn render(&self, colour: bool) -> String {
        let spans = self.0.iter().map(|(style, text)| match colour {
            true if !text.is_empty() => format!("{style}{text}{style:#}"),
            _ => text.clone(),
        });
        spans.collect()
    }
}

pub fn safe(text: &str) -> String {
    text::one_line(text, usize::MAX)
}

/// Lines up the cells of each column. A row ends at its last cell that holds anything.
pub fn table<const N: usize>(rows: Vec<[Line; N]>) -> Vec<Line> {
    let widths: [usize; N] =
        std::array::from_fn(|at| rows.iter().map(|row| row[at].width()).max().unwrap_or(0));
    let join = |row: [Line; N]| {
        let (mut line, mut gap) = (Line::default(), 0);
        for (cell, width) in row.into_iter().zip(widths) {
            let rest = width - cell.width() + 2;
            if cell.width() > 0 {
                line = line.and(PLAIN, " ".repeat(gap)).then(cell);
                gap = 0;
            }
            gap += rest;
        }
        line
    };
    rows.into_iter().map(join).collect()
}

pub fn heading<const N: usize>(names: [&str; N]) -> [Line; N] {
    names.map(|name| Line::of(BOLD, name))
}

/// In its largest unit that gives two or more, as kubectl does.
pub fn age(age: SignedDuration) -> String {
    match age.as_secs().max(0) {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}

pub fn is_terminal() -> bool {
    io::stdout().is_terminal() && env::var_os("TERM").is_none_or(|term| term != "dumb")
}

pub fn print_lines(lines: &[Line]) -> Result<()> {
    let colour = is_terminal() && env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let lines = lines.iter().map(|line| line.render(colour) + "\n");
    print(&lines.collect::<String>())
}

/// A reader that has seen enough, such as `head`, does not change the exit code.
pub fn print(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match out.write_all(text.as_bytes()).and_then(|()| out.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        other => other.context("cannot write to standard output"),
    }
}

/// One line on standard error.
pub fn complain(level: &str, what: impl std::fmt::Display) {
    writeln!(io::stderr(), "{level}: {}", safe(&format!("{what:#}"))).ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pods_last_words_cannot_steer_the_terminal() {
        let line = Line::of(BAD, "gone\u{1b}]0;title\u{7}\u{9b}2J\r\n");
        assert_eq!(line.render(false), "gone ]0;title  2J  ");
    }

    #[test]
    fn columns_line_up_and_no_row_ends_in_spaces() {
        let rows = [["a", "", "c"], ["long", "b", ""]].map(heading);
        let lines: Vec<_> = table(rows.into()).iter().map(|l| l.render(false)).collect();
        assert_eq!(lines, ["a        c", "long  b"]);
    }
}
