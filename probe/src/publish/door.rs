//! The socket that editors find the probe by. It is made again whenever it is missing.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use vramlens_protocol::host;

use crate::native::unforked::Unforked;

const CHECK_INTERVAL: Duration = Duration::from_secs(1);

pub struct Door {
    /// Settled once: the program may change its directory, and another thread must not read its environment.
    folder: PathBuf,
    path: PathBuf,
    listener: io::Result<Unforked<UnixListener>>,
    checked: Instant,
}

impl Door {
    pub fn open() -> Door {
        let folder = host::socket_directory_path();
        let path = folder.join(host::socket_name());
        Door { listener: listen(&folder, &path), folder, path, checked: Instant::now() }
    }

    pub fn keep_open(&mut self) {
        if self.checked.elapsed() >= CHECK_INTERVAL {
            self.checked = Instant::now();
            if self.listener.is_err() || !self.path.exists() {
                self.listener = listen(&self.folder, &self.path);
            }
        }
    }

    pub fn admit(&self) -> Option<UnixStream> {
        host::accept(self.listener.as_ref().ok()?).ok()
    }

    pub fn shut_because(&self) -> Option<String> {
        self.listener.as_ref().err().map(|error| format!("{}: {error}", self.folder.display()))
    }
}

impl Drop for Door {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

fn listen(folder: &Path, path: &Path) -> io::Result<Unforked<UnixListener>> {
    host::claim_directory(folder)?;
    // Servers remove sockets that refuse them, so this one takes its name only once it listens.
    let draft = path.with_extension("draft");
    let _ = fs::remove_file(&draft);
    let listener = Unforked::new(UnixListener::bind(&draft)?)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(draft, path)?;
    Ok(listener)
}
