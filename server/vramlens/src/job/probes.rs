//! Follows the probes in all of a job's processes, and gives the account of them once the job has ended.

use std::io;
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use vramlens_protocol::host;
use vramlens_protocol::recording::{End, Exit};
use vramlens_report::relevance;

use super::watch::Watch;
use crate::collect::hub::Hub;
use crate::lock::lock;

/// How often processes are looked at. Importing PyTorch takes several times as long.
const SCAN: Duration = Duration::from_millis(150);

pub struct Probes {
    /// Where they connect.
    pub address: PathBuf,
    listener: UnixListener,
    /// `None` once the job has ended.
    streams: Mutex<Option<Vec<Weak<UnixStream>>>>,
}

impl Probes {
    pub fn listen() -> io::Result<Probes> {
        let (listener, address) = host::listen_unlisted()?;
        Ok(Probes { address, listener, streams: Mutex::new(Some(Vec::new())) })
    }

    /// Until `wait` returns, with how the main process `pid` has ended.
    pub fn follow(
        &self,
        hub: &Arc<Hub>,
        mut watch: Watch,
        pid: u32,
        wait: impl FnOnce() -> io::Result<Exit>,
    ) -> io::Result<End> {
        let is_over = &AtomicBool::new(false);
        let end = thread::scope(|scope| {
            scope.spawn(|| self.accept_all(hub));
            let watching = scope.spawn(move || {
                while !is_over.load(Ordering::Relaxed) {
                    watch.scan();
                    relevance::finished_helpers(&hub.sessions.all()).into_iter().for_each(|id| hub.sessions.forget(id));
                    watch.wait(SCAN);
                }
                watch
            });
            let exit = wait();
            is_over.store(true, Ordering::Relaxed);
            let watch = watching.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            let end = exit.map(|exit| watch.finish(pid, exit));
            // Frees the followers of processes that live on, and then the listener.
            let streams = lock(&self.streams).take().into_iter().flatten().filter_map(|stream| stream.upgrade());
            streams.for_each(|stream| drop(stream.shutdown(Shutdown::Read)));
            let _ = host::connect(&self.address);
            end
        });
        Ok(lock(&hub.attendance).added_to(end?))
    }

    fn accept_all(&self, hub: &Arc<Hub>) {
        thread::scope(|scope| {
            while let Ok(stream) = host::accept(&self.listener).map(Arc::new) {
                if let Some(streams) = lock(&self.streams).as_mut() {
                    streams.retain(|stream| stream.strong_count() > 0);
                    streams.push(Arc::downgrade(&stream));
                } else if self.listener.set_nonblocking(true).and(stream.shutdown(Shutdown::Read)).is_err() {
                    break;
                }
                // What was sent before the end is still read, however late its connection is taken.
                scope.spawn(move || hub.follow(&stream).map_err(|error| eprintln!("vramlens: {error:#}")));
            }
        });
    }
}
