//! Writes a recording as the run goes, so that it can be read whenever the run is cut off.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::GzEncoder;
use serde::Serialize;
use vramlens_protocol::recording::{FORMAT, Header, Launch};

use crate::measure::{Hub, Session, lock};

pub struct Recorder {
    name: String,
    /// Until the program has started, an older file of that name is left as it is.
    unopened: Option<(Box<dyn FnOnce() -> File + Send>, Header)>,
    stream: Option<GzEncoder<File>>,
    failure: Option<String>,
}

impl Recorder {
    pub fn new(path: &Path, launch: &Launch, open: impl FnOnce() -> File + Send + 'static) -> Self {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let header = Header { vramlens_recording: FORMAT, version, launch: launch.clone() };
        let name = path.display().to_string();
        Recorder { name, unopened: Some((Box::new(open), header)), stream: None, failure: None }
    }

    /// A full disk ends the recording, not the run.
    pub fn catch_up(&mut self, hub: &Hub) {
        if let Some((open, header)) = self.unopened.take() {
            self.stream = Some(GzEncoder::new(open(), Compression::default()));
            self.attempt(|stream| append(stream, &[header]));
        }
        let entries: Vec<_> = lock(&hub.sessions).iter_mut().filter_map(Session::take_entry).collect();
        self.attempt(|stream| append(stream, &entries));
    }

    /// Returns what went wrong, if anything did.
    pub fn finish(mut self, hub: &Hub) -> Option<String> {
        self.catch_up(hub);
        self.attempt(GzEncoder::try_finish);
        self.failure
    }

    fn attempt(&mut self, write: impl FnOnce(&mut GzEncoder<File>) -> io::Result<()>) {
        if let Some(Err(error)) = self.stream.as_mut().map(write) {
            let failure = format!("The recording {} ends early: {error}.", self.name);
            eprintln!("vramlens: {failure}");
            (self.stream, self.failure) = (None, Some(failure));
        }
    }
}

fn append(stream: &mut GzEncoder<File>, lines: &[impl Serialize]) -> io::Result<()> {
    for line in lines {
        stream.write_all((serde_json::to_string(line)? + "\n").as_bytes())?;
    }
    stream.flush()
}
