//! Whether one of `upgrade.windows` is open, and when the next one opens.

use std::{fmt, ops::Range};

use holdfast_crds::Window;
use jiff::{
    Timestamp, ToSpan, Zoned,
    civil::Time,
    tz::{TimeZone, TimeZoneDatabase},
};

#[derive(Clone, Debug, PartialEq)]
pub enum NextWindow {
    At(Box<Zoned>),
    /// A window has this mistake.
    Unknown(String),
}

impl NextWindow {
    pub fn opens(&self) -> Option<Timestamp> {
        match self {
            Self::At(time) => Some(time.timestamp()),
            Self::Unknown(_) => None,
        }
    }
}

impl fmt::Display for NextWindow {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::At(time) => write!(
                f,
                "the next opens on {} ({})",
                time.strftime("%a %Y-%m-%d at %H:%M %Q"),
                time.timestamp()
            ),
            Self::Unknown(mistake) => f.write_str(mistake),
        }
    }
}

/// The operator's image has no zone files, and the command line must agree with it.
fn zone(window: &Window) -> Result<TimeZone, String> {
    let name = window.time_zone.as_deref().unwrap_or("UTC");
    let zone = TimeZoneDatabase::bundled()
        .get(name)
        .ok()
        .filter(|it| !it.is_unknown());
    zone.ok_or_else(|| format!("upgrade.windows: {name} is not a time zone such as Europe/Berlin"))
}

/// From yesterday to two weeks on. A time that the clocks skip comes that much later, and one that they
/// repeat opens a window the first time and closes it the second.
fn occurrences(window: &Window, now: Timestamp) -> Result<Vec<Range<Zoned>>, String> {
    let zone = zone(window)?;
    let time = |text: &str| {
        text.parse::<Time>()
            .map_err(|_| format!("upgrade.windows: {text} is not a time such as 22:00"))
    };
    let (from, to, today) = (
        time(&window.from)?,
        time(&window.to)?,
        now.to_zoned(zone.clone()).date(),
    );
    let days = today.saturating_sub(1.day()).series(1.day()).take(16);
    let days = days.filter(|day| {
        window.days.is_empty()
            || window
                .days
                .iter()
                .any(|it| *it as i8 == day.weekday().to_monday_zero_offset())
    });
    let ranges = days.filter_map(|day| {
        let last = if to <= from {
            day.tomorrow().ok()?
        } else {
            day
        };
        let start = zone
            .to_ambiguous_zoned(day.to_datetime(from))
            .compatible()
            .ok()?;
        Some(start..zone.to_ambiguous_zoned(last.to_datetime(to)).later().ok()?)
    });
    Ok(ranges.filter(|it| !it.is_empty()).collect())
}

pub fn mistake(windows: &[Window], now: Timestamp) -> Option<String> {
    windows.iter().find_map(|it| occurrences(it, now).err())
}

/// `None` while one is open, or if there are none.
pub fn next(windows: &[Window], now: Timestamp) -> Option<NextWindow> {
    let all = match windows
        .iter()
        .map(|it| occurrences(it, now))
        .collect::<Result<Vec<_>, _>>()
    {
        Ok(all) => all.into_iter().flatten(),
        Err(mistake) => return Some(NextWindow::Unknown(mistake)),
    };
    let first = all
        .filter(|it| now < it.end.timestamp())
        .map(|it| it.start)
        .min()?;
    (now < first.timestamp()).then(|| NextWindow::At(Box::new(first)))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_window_keeps_to_its_zones_clocks() {
        let weekend =
            json!({"days": ["Sat"], "from": "22:00", "to": "04:00", "timeZone": "Europe/Berlin"});
        let night = json!({"from": "02:30", "to": "02:45", "timeZone": "Europe/Berlin"});
        let skipped =
            json!({"days": ["Sun"], "from": "02:30", "to": "03:00", "timeZone": "Europe/Berlin"});
        let sunday = json!({"days": ["Sun"], "from": "00:00", "to": "00:00"});
        // Berlin's clocks go forward on 2030-03-31, and back on 2030-10-27. Both are Sundays.
        for (window, now, opens) in [
            (&weekend, "2030-01-05T20:59", Some("2030-01-05T21:00")),
            (&weekend, "2030-01-05T21:00", None),
            (&weekend, "2030-01-06T02:59", None),
            (&weekend, "2030-01-06T03:00", Some("2030-01-12T21:00")),
            (&weekend, "2030-01-06T22:00", Some("2030-01-12T21:00")),
            (&weekend, "2030-03-31T01:59", None),
            (&weekend, "2030-03-31T02:00", Some("2030-04-06T20:00")),
            (&weekend, "2030-10-27T02:59", None),
            (&night, "2030-03-31T00:00", Some("2030-03-31T01:30")),
            (&night, "2030-10-27T01:40", None),
            (&skipped, "2030-03-25T00:00", Some("2030-04-07T00:30")),
            (&sunday, "2030-01-06T23:59", None),
            (&sunday, "2030-01-07T00:00", Some("2030-01-13T00:00")),
        ] {
            let time = |text: &str| format!("{text}Z").parse::<Timestamp>().unwrap();
            let next = next(
                &[serde_json::from_value(window.clone()).unwrap()],
                time(now),
            );
            assert_eq!(
                next.map(|it| it.opens().unwrap()),
                opens.map(time),
                "{window} at {now}"
            );
        }
    }
}
