//! The nodes of a DaemonSet in a rollout, on one line.

use clap::builder::styling::Style;
use holdfast_crds::DaemonSetProgress;

use crate::cli::output::{self, BAD, BUSY, FAINT, GOOD, Line, NOTE, PLAIN};

const BAR: usize = 24;

/// The nodes that are in one state. Each state has its own glyph, for those who see no colour.
struct Group<'a> {
    word: &'static str,
    glyph: &'static str,
    style: Style,
    count: usize,
    names: &'a [String],
}

fn groups(progress: &DaemonSetProgress) -> Vec<Group<'_>> {
    let groups: [(_, _, _, _, &[String]); 5] = [
        ("updated", "█", GOOD, progress.updated, &[]),
        (
            "in progress",
            "▒",
            BUSY,
            progress.soaking,
            &progress.soaking_nodes,
        ),
        ("failed", "x", BAD, progress.failed, &progress.failed_nodes),
        ("waiting", "░", FAINT, progress.waiting, &[]),
        (
            "skipped",
            "-",
            NOTE,
            progress.skipped,
            &progress.skipped_nodes,
        ),
    ];
    let groups = groups.map(|(word, glyph, style, count, names)| Group {
        word,
        glyph,
        style,
        count: count.try_into().unwrap_or(0),
        names,
    });
    groups.into_iter().filter(|group| group.count > 0).collect()
}

pub fn line(progress: &DaemonSetProgress) -> Line {
    let groups = groups(progress);
    let counts: Vec<_> = groups.iter().map(|group| group.count).collect();
    let name = format!("DaemonSet {}/{}", progress.namespace, progress.name);
    let mut line = Line::of(PLAIN, name);
    if output::is_terminal() {
        line = line.and(PLAIN, " ");
        for (group, cells) in groups.iter().zip(cells(&counts)) {
            line = line.and(group.style, group.glyph.repeat(cells));
        }
    } else {
        line = line.and(PLAIN, ":");
    }
    let total: usize = counts.iter().sum();
    line = line.and(PLAIN, format!(" {}/{total} updated", progress.updated));
    for group in groups.iter().filter(|group| group.word != "updated") {
        let names = match (
            group.names.join(", "),
            group.count - group.names.len().min(group.count),
        ) {
            (names, _) if names.is_empty() => names,
            (names, 0) => format!(" ({names})"),
            (names, more) => format!(" ({names} and {more} more)"),
        };
        let text = format!("{} {}{names}", group.count, group.word);
        line = line.and(PLAIN, ", ").and(group.style, text);
    }
    line
}

/// Shares the bar out. One failed node among a thousand still gets a cell.
fn cells(counts: &[usize]) -> Vec<usize> {
    let total: usize = counts.iter().sum();
    let mut cells: Vec<_> = counts.iter().map(|n| (n * BAR / total).max(1)).collect();
    let used: usize = cells.iter().sum();
    if let Some(largest) = cells.iter_mut().max() {
        *largest = *largest + BAR - used;
    }
    cells
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bar_keeps_its_width_and_hides_no_state() {
        assert_eq!(cells(&[1, 1, 2]), [6, 6, 12]);
        assert_eq!(cells(&[996, 1, 1, 1, 1]), [20, 1, 1, 1, 1]);
        assert!(cells(&[]).is_empty());
    }
}
