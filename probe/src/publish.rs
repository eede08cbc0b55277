//! Sends the ledger's changes to whichever servers have connected. A slow one gets fewer, larger updates.

use std::fs;
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::time::Duration;

use vramlens_protocol::host::{now, socket_directory};
use vramlens_protocol::probe::{DeviceTotals, Hello, Message, PROTOCOL, Status};

use crate::census::{self, Reason};
use crate::state;

const WHILE_RUNNING: Duration = Duration::from_millis(40);
const WHILE_IDLE: Duration = Duration::from_millis(200);
/// How long the program may wait for `vramlens run`, which started it. Editors are never waited for.
const RUNNER_PATIENCE: Duration = Duration::from_secs(5);

struct Peer {
    stream: UnixStream,
    unsent: Vec<u8>,
    revision: u64,
    last: Option<(Status, Vec<DeviceTotals>)>,
}

impl Peer {
    fn greet(stream: UnixStream, hello: &Hello) -> io::Result<Peer> {
        stream.set_nonblocking(true)?;
        let mut peer = Peer { stream, unsent: Vec::new(), revision: 0, last: None };
        peer.queue(&Message::Hello(hello.clone()))?;
        Ok(peer)
    }

    fn queue(&mut self, message: &Message) -> io::Result<()> {
        serde_json::to_writer(&mut self.unsent, message)?;
        self.unsent.push(b'\n');
        Ok(())
    }

    /// Returns whether everything went out.
    fn flush(&mut self) -> io::Result<bool> {
        while !self.unsent.is_empty() {
            match self.stream.write(&self.unsent) {
                Ok(written) => drop(self.unsent.drain(..written)),
                Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(false),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        Ok(true)
    }

    fn update(&mut self) -> io::Result<()> {
        if !self.flush()? {
            return Ok(());
        }
        let Some((update, revision)) = state::read(|ledger| (ledger.changes(self.revision), ledger.cut())) else {
            return Ok(());
        };
        self.revision = revision;
        let summary = Some((update.status.clone(), update.devices.clone()));
        let items = update.sources.len() + update.lines.len() + update.positions.len();
        let items = items + update.censuses.len() + update.withdrawals.len();
        if items > 0 || summary != self.last {
            self.last = summary;
            self.queue(&Message::Update(Box::new(update)))?;
        }
        self.flush().map(drop)
    }

    fn pause(&mut self) -> io::Result<()> {
        self.stream.set_nonblocking(false)?;
        self.stream.set_write_timeout(Some(RUNNER_PATIENCE))?;
        self.stream.set_read_timeout(Some(RUNNER_PATIENCE))?;
        self.update()?;
        self.queue(&Message::Pause)?;
        self.flush()?;
        self.stream.read_exact(&mut [0])?;
        self.stream.set_nonblocking(true)
    }
}

pub struct Publisher {
    hello: Hello,
    listener: Option<(UnixListener, PathBuf)>,
    editors: Vec<Peer>,
    runner: Option<Peer>,
}

impl Publisher {
    pub fn new(is_kernel: bool, runner: Option<&Path>) -> io::Result<Self> {
        let version = env!("CARGO_PKG_VERSION").to_owned();
        let rank = std::env::var("RANK").ok().and_then(|rank| rank.parse().ok());
        let hello = Hello { protocol: PROTOCOL, version, pid: std::process::id(), is_kernel, rank };
        let runner = runner.map(|path| Peer::greet(UnixStream::connect(path)?, &hello)).transpose()?;
        let listener = match listen(hello.pid) {
            Ok(listener) => Some(listener),
            Err(_) if runner.is_some() => None,
            Err(error) => return Err(error),
        };
        Ok(Self { hello, listener, editors: Vec::new(), runner })
    }

    pub fn tick(&mut self) -> Duration {
        while let Some((listener, _)) = &self.listener
            && let Ok((stream, _)) = listener.accept()
        {
            self.editors.extend(Peer::greet(stream, &self.hello));
        }
        if self.editors.iter_mut().any(|editor| editor.stream.read(&mut [0; 64]).is_ok_and(|length| length > 0)) {
            census::request(Some(Reason::Question));
        }
        self.editors.retain_mut(|editor| editor.update().is_ok());
        self.runner.take_if(|runner| runner.update().is_err());
        if state::read(|ledger| ledger.status.running) == Some(true) { WHILE_RUNNING } else { WHILE_IDLE }
    }

    /// Lets `vramlens run` sample NVML while no user code runs.
    pub fn pause(&mut self) {
        self.runner.take_if(|runner| runner.pause().is_err());
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        if let Some((_, path)) = &self.listener {
            let _ = fs::remove_file(path);
        }
    }
}

fn listen(pid: u32) -> io::Result<(UnixListener, PathBuf)> {
    let path = socket_directory()?.join(format!("{pid}-{}.sock", now()));
    // Servers remove sockets that refuse them, so this one takes its name only once it listens.
    let draft = path.with_extension("new");
    let listener = UnixListener::bind(&draft)?;
    listener.set_nonblocking(true)?;
    fs::set_permissions(&draft, std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
    fs::rename(draft, &path)?;
    Ok((listener, path))
}
