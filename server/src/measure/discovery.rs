//! Finds the user's probes by their sockets.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use vramlens_protocol::host::socket_directory;

use super::Hub;

const INTERVAL: Duration = Duration::from_millis(100);

/// Connects to every probe there is or will be. `on_error` is told of each problem once.
pub fn discover(hub: Arc<Hub>, on_error: impl Fn(String) + Clone + Send + 'static) {
    thread::spawn(move || {
        let (mut known, mut has_failed) = (HashSet::new(), false);
        loop {
            match sockets() {
                Ok(found) => {
                    for path in found.difference(&known) {
                        let (hub, path, on_error) = (hub.clone(), path.clone(), on_error.clone());
                        thread::spawn(move || connect(&hub, path).map_err(|error| on_error(format!("{error:#}"))));
                    }
                    known = found;
                }
                Err(error) if !std::mem::replace(&mut has_failed, true) => {
                    on_error(format!("kernels cannot be found: {error}"))
                }
                Err(_) => {}
            }
            thread::sleep(INTERVAL);
        }
    });
}

fn sockets() -> std::io::Result<HashSet<PathBuf>> {
    let paths = fs::read_dir(socket_directory()?)?.flatten().map(|entry| entry.path());
    Ok(paths.filter(|path| path.extension().is_some_and(|extension| extension == "sock")).collect())
}

fn connect(hub: &Hub, path: PathBuf) -> anyhow::Result<()> {
    match UnixStream::connect(&path) {
        Ok(stream) => hub.follow(&stream),
        Err(error) => {
            // A process that was killed leaves its socket behind.
            if error.kind() == ErrorKind::ConnectionRefused {
                let _ = fs::remove_file(path);
            }
            Ok(())
        }
    }
}
