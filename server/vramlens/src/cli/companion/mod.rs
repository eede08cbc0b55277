//! `vramlens companion`: the server for a kernel or script that has no editor. `_companion.py` is its only caller.
//!
//! It follows one process, and answers each line of JSON on standard input with one on standard output.

mod answers;

use std::collections::HashMap;
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;
use std::{fs, thread};

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::json;
use vramlens_protocol::host;
use vramlens_session::Session;

use self::answers::{Question, answer};
use crate::collect::hub::Hub;

#[derive(clap::Args)]
pub struct Options {
    pid: u32,
    /// Keep what the `entries` question needs
    #[arg(long)]
    journal: bool,
}

#[derive(Deserialize)]
struct Request {
    /// The answer waits for the probe's figures of this time, and with `at_rest` for the end of that run.
    after: u64,
    at_rest: bool,
    /// The cells that have been typed since the last request, with their numbers.
    #[serde(default)]
    typed: Vec<(u64, String)>,
    #[serde(flatten)]
    question: Question,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let sockets = fs::read_dir(host::socket_directory()?)?.flatten().map(|entry| entry.path());
    let mut streams =
        sockets.filter(|path| host::socket_pid(path) == Some(options.pid)).flat_map(|it| host::connect(&it));
    let stream = streams.next().context("the probe is not listening")?;
    let hub = Hub::for_command(options.journal);
    let follower = hub.clone();
    thread::spawn(move || {
        // Forked workers may keep standard input open long after the process has gone.
        let outcome = follower.follow(&stream).map_err(|error| eprintln!("vramlens: {error:#}"));
        std::process::exit(outcome.map_or(2, |()| 0));
    });
    let mut numbers = HashMap::new();
    for line in io::stdin().lines() {
        let Request { after, at_rest, typed, question } = serde_json::from_str(&line?)?;
        numbers.extend(typed.into_iter().map(|(number, text)| (text.trim().to_owned(), number)));
        // Another subshell's cell may go on running, and then anything newer than the question will do.
        let asked = host::now();
        let is_current =
            |it: &Session| it.history.heard_until >= if at_rest && it.status.running { asked } else { after };
        let session = loop {
            let ready = hub.sessions.ids_where(|it| is_current(it) || it.status.failure.is_some()).pop();
            match ready.and_then(|id| hub.sessions.diagnose(id)) {
                Some(session) => break session,
                None => thread::sleep(Duration::from_millis(1)),
            }
        };
        let answer = answer(question, after, &hub.sessions, &session, &numbers);
        writeln!(io::stdout(), "{}", answer.unwrap_or_else(|error| json!({"error": format!("{error:#}")})))?;
    }
    Ok(ExitCode::SUCCESS)
}
