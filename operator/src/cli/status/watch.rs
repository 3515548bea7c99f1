//! `holdfast status NAME --watch`: follows an Installation until it is Ready or Stalled.
//!
//! There is a line for each turn that the rollout takes and for each step across the nodes. On a
//! terminal, what it is waiting for just now is on a last line that is drawn over.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, anyhow};
use holdfast_planner::{ListWatch, Reason, Unknown};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use tokio::{
    sync::Notify,
    time::{Instant, sleep},
};

use super::{
    daemon_set,
    summary::{State, Summary},
};
use crate::{
    cache::Subscriber,
    cli::{
        output::{self, Exit, FAINT, Format, Line, Output, PLAIN},
        session::{Installation, Session, in_plain_words},
    },
};

const LOOK_AGAIN: Duration = Duration::from_secs(3);
/// An operator that is being installed or upgraded, or an apiserver that restarts, is back by then.
const PATIENCE: Duration = Duration::from_secs(60);

pub async fn watch(
    session: &Session,
    name: &str,
    timeout: Option<Duration>,
    output: Output,
) -> Result<Exit> {
    let screen = Screen::new(output)?;
    let watching = async {
        let installation = session.get(name).await?;
        let exit = tokio::select! {
            exit = follow(session, &installation, &screen) => exit?,
            error = watch_operator(session, &screen) => return Err(error),
        };
        Ok(exit)
    };
    let result = tokio::time::timeout(timeout.unwrap_or(Duration::MAX), watching).await;
    screen.spinner.finish_and_clear();
    let Ok(exit) = result else {
        let why =
            format!("Installation {name} was not Ready in time; see `holdfast status {name}`");
        output::complain("error", why);
        return Ok(Exit::TimedOut);
    };
    let exit = exit?;
    session.warn_if_stopped().await;
    Ok(exit)
}

async fn follow(session: &Session, first: &Installation, screen: &Screen) -> Result<Exit> {
    let (key, changed) = (&first.live.key, Arc::new(Notify::new()));
    let notify = changed.clone();
    let subscriber = Subscriber::new(&key.name, move |_| notify.notify_one());
    let mut shown = None;
    loop {
        match session
            .cluster
            .cache
            .read(&ListWatch::single(key), &subscriber)
        {
            Err(Unknown::Pending) => {}
            Err(Unknown::Failed(blocker)) => return Err(in_plain_words(blocker)),
            Ok(objects) => {
                let installation = objects.get(key).cloned().and_then(|live| {
                    let stored = live.installation()?.clone();
                    Some(Installation { live, stored })
                });
                let installation = installation.ok_or_else(|| anyhow!("{key} has been deleted"))?;
                let summary = Summary::of(&installation);
                screen.show(shown.as_ref(), &summary)?;
                match summary.state {
                    State::Ready => return Ok(Exit::Success),
                    State::Stalled => return Ok(Exit::Stopped),
                    _ => shown = Some(summary),
                }
            }
        }
        changed.notified().await;
    }
}

/// A watch is silent when the operator or the cluster is gone. This says so, and in the end gives up.
async fn watch_operator(session: &Session, screen: &Screen) -> anyhow::Error {
    let mut since = None;
    loop {
        match (session.check_operator().await, since) {
            (Ok(()), _) => since = None,
            (Err(error), None) => {
                screen
                    .spinner
                    .suspend(|| output::complain("warning", error));
                since = Some(Instant::now());
            }
            (Err(error), Some(since)) if since.elapsed() > PATIENCE => return error,
            (Err(_), Some(_)) => {}
        }
        sleep(LOOK_AGAIN).await;
    }
}

struct Screen {
    output: Output,
    began: Instant,
    spinner: ProgressBar,
    /// The spinner cannot be asked this while it is suspended.
    spins: bool,
}

impl Screen {
    fn new(output: Output) -> Result<Self> {
        let mut spinner = ProgressBar::hidden();
        if output::is_terminal() && output.format.is_none() {
            spinner = ProgressBar::with_draw_target(None, ProgressDrawTarget::stdout())
                .with_style(ProgressStyle::with_template("    {spinner}  {wide_msg}")?);
            spinner.enable_steady_tick(Duration::from_millis(120));
        }
        Ok(Self {
            output,
            began: Instant::now(),
            spins: !spinner.is_hidden(),
            spinner,
        })
    }

    fn show(&self, before: Option<&Summary>, now: &Summary) -> Result<()> {
        if before == Some(now) {
            return Ok(());
        }
        if matches!(self.output.format, Some(Format::Yaml)) {
            output::print("---\n")?;
        }
        self.spinner.set_message(output::safe(&now.message));
        let show = || self.output.show(now, || self.new_lines(before, now));
        self.spinner.suspend(show)
    }

    fn new_lines(&self, before: Option<&Summary>, now: &Summary) -> Vec<Line> {
        let same_turn = before.filter(|before| {
            (before.state, &before.reason, &before.target) == (now.state, &now.reason, &now.target)
        });
        let mut lines = Vec::new();
        let news = news(before.map_or("", |it| &it.message), &now.message);
        if same_turn.is_none() || !self.spins && !news.is_empty() {
            let mut line = Line::of(now.state.style().bold(), &now.reason);
            if now.reason.parse() == Ok(Reason::Progressing) && now.current != now.target {
                line = line.and(PLAIN, format!(" (revision {})", now.revisions()));
            }
            let message = if same_turn.is_some() {
                &news
            } else {
                &now.message
            };
            lines.push(line.and(PLAIN, format!(": {message}")));
        }
        let moved = (now.daemon_sets.iter()).filter(|progress| {
            same_turn.is_none_or(|before| !before.daemon_sets.contains(progress))
        });
        lines.extend(moved.map(|it| Line::of(PLAIN, "  ").then(daemon_set::line(it))));

        let time = Line::of(FAINT, format!("{:>4}s  ", self.began.elapsed().as_secs()));
        let timed = lines.into_iter().map(|line| time.clone().then(line));
        timed.collect()
    }
}

/// The clauses of a message that the one before it did not have.
fn news(before: &str, now: &str) -> String {
    let told = Vec::from_iter(before.split("; "));
    Vec::from_iter(now.split("; ").filter(|it| !told.contains(it))).join("; ")
}

#[cfg(test)]
mod tests {
    use super::news;

    #[test]
    fn a_failure_is_not_repeated_with_each_step_of_its_rollback() {
        let failure = "revision 2 failed: pod a has crashed";
        let [first, second] = ["b", "c"].map(|it| format!("{failure}; now pod {it} is not ready"));
        assert_eq!(news(&first, &second), "now pod c is not ready");
        assert_eq!(news(&second, failure), "");
    }
}
