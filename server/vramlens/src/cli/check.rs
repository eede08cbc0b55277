//! `vramlens check`.

mod files;
mod importers;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use rayon::prelude::*;
use vramlens_analysis::finding;
use vramlens_analysis::predict::{self, may_apply};
use vramlens_protocol::report::{Finding, Safety, Severity};
use vramlens_report::html::{self, Assets, Contents};
use vramlens_report::json;
use vramlens_report::name::place_label;
use vramlens_report::text::{self, printable};
use vramlens_semantic::{Module, Program};

use self::files::find_files;
use self::importers::Importers;
use super::fix::{Fixing, count};
use super::output::{self, Format, Reporting};
use crate::files::code_file::{self, CodeFile};
use crate::files::notebook::NotPython;
use crate::files::settings::Settings;

/// One fix can overlap or reveal another, so a file is checked again after fixing, up to this many times.
const ROUNDS: usize = 5;
/// Working out a fix reads the whole file, so only this many findings of one get theirs.
const MAX_FIXES: usize = 100;

#[derive(clap::Args)]
pub struct Options {
    #[command(flatten)]
    reporting: Reporting,
    /// Skip named files too if they are excluded, or notebooks in another language
    #[arg(long)]
    force_exclude: bool,
    /// Scripts, notebooks, and folders to search for them
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<PathBuf>,
}

#[derive(Default)]
struct Checked {
    findings: Vec<Finding>,
    fixed: usize,
    notes: Vec<String>,
    errors: Vec<anyhow::Error>,
}

pub fn run(options: Options) -> Result<ExitCode> {
    let (files, mut errors) = find_files(&options.paths);
    let output = options.reporting.open(files.keys().map(PathBuf::as_path), "the program")?;
    let folders: BTreeSet<_> = files.values().collect();
    let settings = folders.into_iter().map(|folder| Ok((folder, Settings::of_folder(folder)?)));
    let settings: BTreeMap<_, _> = settings.collect::<Result<_>>()?;
    let importers = Importers::among(files.keys());
    let is_named = |path: &PathBuf| !options.force_exclude && options.paths.contains(path);
    let files: Vec<_> =
        files.iter().filter(|(path, folder)| is_named(path) || !settings[folder].excludes(folder, path)).collect();
    let check_one = |(path, folder): &(&PathBuf, &PathBuf)| {
        let mut checked = Checked::default();
        let error = check(path, &settings[folder], &importers, options.reporting.fixing, &mut checked).err();
        checked.errors.extend(error.filter(|error| is_named(path) || !error.is::<NotPython>()));
        checked
    };
    let (mut findings, mut of_sources, mut fixed) = (Vec::new(), Vec::new(), 0);
    for checked in files.par_iter().map(check_one).collect::<Vec<_>>() {
        findings.extend(checked.findings);
        errors.extend(checked.errors);
        of_sources.extend(checked.notes);
        fixed += checked.fixed;
    }

    let mut notes: Vec<_> = errors.iter().map(|error| format!("{error:#}")).chain(of_sources).collect();
    notes.iter().for_each(|note| eprintln!("vramlens: {}", printable(note)));
    let applied = options.reporting.fixing.is_wanted().then(|| {
        format!(
            "{} {}.",
            if options.reporting.fixing.diff { "Would apply" } else { "Applied" },
            count(fixed, "fix", "fixes")
        )
    });
    let status = if errors.is_empty() { u8::from(!findings.is_empty()) } else { 2 };
    let totals = totals(&findings, files.len(), applied.as_deref());
    notes.extend(applied);
    let report = json::of_findings(findings, notes);
    let rendered = match options.reporting.format() {
        Format::Text => report
            .findings
            .iter()
            .map(|found| text::finding(found, None))
            .chain([totals])
            .collect::<Vec<_>>()
            .join("\n\n"),
        Format::Json => output::json(&report)?,
        Format::Sarif => output::sarif(&report)?,
        Format::Html => html::page(
            "check",
            &Contents { report: &report, listings: &[], processes: &[], span: None },
            &Assets::default(),
        ),
    };
    // The diff has the standard output to itself, so that it can be piped into `patch`.
    match options.reporting.fixing.diff {
        true => options.reporting.write(output, io::stderr(), &rendered)?,
        false => options.reporting.write(output, io::stdout(), &rendered)?,
    }
    Ok(ExitCode::from(status))
}

/// What is found before an error stays in `checked`.
fn check(path: &Path, settings: &Settings, importers: &Importers, fixing: Fixing, checked: &mut Checked) -> Result<()> {
    for round in 0..=ROUNDS {
        let file = CodeFile::open(path)?;
        let sources = file.sources();
        if !may_apply(sources.iter().map(|(_, text)| *text)) {
            break;
        }
        let mut modules: Vec<_> =
            (0..).zip(&sources).map(|(id, (cell, text))| code_file::parse(id, *cell, text)).collect();
        if let Some(reason) = modules.iter().find_map(Module::refusal) {
            bail!("cannot check {}: {reason}", path.display());
        }
        let notes = |((cell, _), module): (&(_, _), _)| json::notes_on(module, &file.name(*cell));
        checked.notes = sources.iter().zip(&modules).flat_map(notes).collect();
        let (mut findings, mut is_complete) = findings_in(&modules, settings);
        // Reading the rest of the project is put off until a fix depends on it.
        let has_safe_fix = findings.iter().flat_map(|found| &found.fixes).any(|fix| fix.safety == Safety::Safe);
        if has_safe_fix && importers.import(path) {
            modules.iter_mut().for_each(|module| module.is_imported = true);
            (findings, is_complete) = findings_in(&modules, settings);
        }
        if !is_complete {
            let name = file.name(None).label();
            checked
                .notes
                .push(format!("{name}: some code is too complex to follow, so findings or fixes may be missing."));
        }
        let name = |source: u32| Some(file.name(sources[source as usize].0));
        checked.findings = findings.iter().filter_map(|found| json::finding(&name, found.clone())).collect();
        let fixes = fixing.select(&findings);
        let cells: Vec<_> = sources.iter().map(|(cell, _)| *cell).zip(&modules).collect();
        let is_last = fixes.is_empty() || round == ROUNDS;
        if !is_last {
            let taken = fixing.apply(&file, &cells, fixes);
            checked.fixed += taken.with_context(|| format!("{} was not fixed", path.display()))?.len();
        }
        if is_last || fixing.diff {
            let left = findings.iter().filter(|found| fixing.is_wanted() && fixing.select([*found]).is_empty());
            let why = |found: &finding::Finding| {
                Some(format!(
                    "Left {}: {}.",
                    place_label(&json::place(&name, found.place)?),
                    fixing.why_left(&found.fixes)
                ))
            };
            checked.notes.extend(left.filter_map(why));
            break;
        }
    }
    Ok(())
}

/// With whether the analysis got to its end everywhere.
fn findings_in(modules: &[Module], settings: &Settings) -> (Vec<finding::Finding>, bool) {
    let program = Program::new(modules.iter().collect());
    let predicted = predict::predict(&program, &settings.ignore).into_iter().enumerate();
    let findings =
        predicted.map(|(index, it)| if index < MAX_FIXES { it.finding(&program) } else { it.without_fixes() });
    (findings.collect(), program.has_answered_all())
}

fn totals(findings: &[Finding], files: usize, applied: Option<&str>) -> String {
    let notes = findings.iter().filter(|found| found.severity == Severity::Information).count();
    format!(
        "{}{} and {} in {}.\n",
        applied.map(|applied| format!("{applied} Left: ")).unwrap_or_default(),
        count(findings.len() - notes, "warning", "warnings"),
        count(notes, "note", "notes"),
        count(files, "file", "files"),
    )
}
