//! Keeps one list current, through everything that can end a watch.
//!
//! kube-runtime's watcher does not say when a watch has opened, so a missing `watch` permission looks
//! like a string of successful lists, each of which resets the back-off. This loop knows.

use std::{io, sync::Arc, time::Duration};

use futures::{StreamExt, TryStreamExt};
use holdfast_planner::{
    Blocker, ListWatch,
    model::{object::json::Json, observed::Live},
};
use http_body_util::BodyExt;
use kube::core::Status;
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout_at};
use tokio_util::{
    codec::{FramedRead, LinesCodec},
    io::StreamReader,
};

use super::{
    Cache,
    back_off::{BackOff, GRACE},
};
use crate::client::{ApiError, read};

/// The apiserver ends a watch after this long, so one that lasts much longer has gone silent.
const WATCH_TIMEOUT: Duration = Duration::from_secs(40);
const SILENCE_LIMIT: Duration = Duration::from_secs(45);

struct Watcher {
    cache: Arc<Cache>,
    list_watch: ListWatch,
    /// Where to resume. `None` if the objects must be listed.
    version: Option<String>,
    ever_listed: bool,
    back_off: BackOff,
}

pub async fn run(cache: Arc<Cache>, list_watch: ListWatch) {
    let mut watcher = Watcher {
        cache,
        list_watch,
        version: None,
        ever_listed: false,
        back_off: BackOff::default(),
    };
    loop {
        let began = Instant::now();
        let result = watcher.watch_once().await;
        if began.elapsed() > GRACE {
            watcher.back_off.reset_delay();
        }
        match result {
            Ok(()) if began.elapsed() > GRACE => {}
            result => watcher.back_off(result.err()).await,
        }
    }
}

impl Watcher {
    async fn watch_once(&mut self) -> Result<(), ApiError> {
        let (cache, list_watch) = (&self.cache, &self.list_watch);
        let version = match &mut self.version {
            Some(version) => version,
            None => {
                let listing = read::list(&cache.api, &cache.discovery, list_watch).await?;
                let version = self.version.insert(listing.version.clone());
                cache.listed(list_watch, listing);
                self.ever_listed = true;
                version
            }
        };
        let request = (read::select(&cache.discovery, list_watch, read::METADATA).await?)
            .query("watch", "true")
            .query("allowWatchBookmarks", "true")
            .query("timeoutSeconds", &WATCH_TIMEOUT.as_secs().to_string())
            .query("resourceVersion", version);
        // An apiserver that was away may be back on a restored etcd. It would take a resourceVersion from
        // before the restore, and say nothing of all that has been undone.
        let body = match cache.api.open(request).await {
            Err(error) if error.code().is_none_or(|code| code >= 500) => {
                self.version = None;
                return Err(error);
            }
            opened => opened?.into_body(),
        };
        self.back_off.served();
        if cache.set_fault(list_watch, None) {
            tracing::info!(kind = list_watch.kind.kind, "the watch works again");
        }

        let deadline = Instant::now() + SILENCE_LIMIT;
        let bytes = StreamReader::new(body.into_data_stream().map_err(io::Error::other));
        let mut lines = FramedRead::new(bytes, LinesCodec::new());
        let silent = |_| ApiError::NoAnswer("the watch has gone silent".into());
        while let Some(line) = timeout_at(deadline, lines.next()).await.map_err(silent)? {
            let event: Value = serde_json::from_str(&line.map_err(ApiError::no_answer)?)
                .map_err(|_| ApiError::NoAnswer("the watch was cut".into()))?;
            let object = event.at("/object");
            match event.text("/type") {
                "BOOKMARK" => {}
                "ERROR" => {
                    self.version = None;
                    let status = Status::failure(object.text("/message"), object.text("/reason"));
                    return Err(ApiError::Status(
                        status.with_code(object.count("/code") as u16).boxed(),
                    ));
                }
                event_type => cache.watched(
                    list_watch,
                    Live::read(&list_watch.kind, object),
                    event_type == "DELETED",
                ),
            }
            *version = object.text("/metadata/resourceVersion").into();
        }
        Ok(())
    }

    async fn back_off(&mut self, error: Option<ApiError>) {
        if let Some(error) = error {
            tracing::debug!(kind = self.list_watch.kind.kind, %error, "restarting a watch");
            self.cache.metrics.watch_restarted();
            match error.code() {
                None => self.back_off.unanswered(),
                Some(410) => {
                    self.version = None;
                    self.back_off.served();
                }
                Some(code) => self.refused(code, error),
            }
        }
        sleep(self.back_off.next_delay()).await;
    }

    fn refused(&mut self, code: u16, error: ApiError) {
        // The objects went with their CRD.
        if code == 404 {
            self.version = None;
            self.cache
                .discovery
                .forget(&self.list_watch.kind.api_version);
        }
        let lasting = self.back_off.refused(Instant::now());
        let plain = code == 404 || code == 403 && !self.ever_listed;
        if !plain && !lasting {
            return;
        }
        let fault = Blocker::unreadable("watch", &self.list_watch.kind, code, error.to_string());
        if self.cache.set_fault(&self.list_watch, Some(fault.clone())) {
            tracing::warn!("{fault}");
        }
    }
}
