//! Builds the JSON report from a session.

use vramlens_protocol::probe::{Site, SourceId};
use vramlens_protocol::report::{Edit, FORMAT, Finding, Fix, Line, Place, Related, Report, Unplaced};

use crate::finding;
use crate::measure::Session;

/// Gives a source's file and cell in the report; `None` for code that is not part of it.
pub type Namer<'a> = &'a dyn Fn(SourceId) -> Option<(String, Option<u32>)>;

pub fn place(name: Namer, site: Site) -> Option<Place> {
    name(site.source).map(|(file, cell)| Place { file, cell, line: site.line })
}

pub fn build(session: &Session, name: Namer, no_nvml: Option<&str>) -> Report {
    let summary = session.summary();
    let mut lines = Vec::new();
    for (place, devices) in summary.lines.iter().filter_map(|(&site, devices)| Some((place(name, site)?, devices))) {
        lines.extend(devices.iter().map(|&(device, figures)| Line {
            place: place.clone(),
            device: device.to_string(),
            figures,
        }));
    }
    lines.sort_by(|a, b| a.place.cmp(&b.place));
    let mut unplaced = Vec::new();
    for ((file, cell), devices) in
        summary.unplaced.iter().filter_map(|(&source, devices)| Some((name(source)?, devices)))
    {
        unplaced.extend(devices.iter().map(|(device, figures)| Unplaced {
            file: file.clone(),
            cell,
            device: device.to_string(),
            delta_bytes: figures.delta_bytes,
            outside_bytes: figures.outside_bytes,
        }));
    }
    Report {
        format: FORMAT,
        devices: session.devices_in_use().into_iter().map(|device| session.device(device)).collect(),
        lines,
        findings: session.findings.iter().filter_map(|found| finding(name, found.clone())).collect(),
        unplaced,
        notes: session.notes(no_nvml),
    }
}

pub fn finding(name: Namer, found: finding::Finding) -> Option<Finding> {
    let edit = |finding::Edit { source, start, end, text }| {
        name(source).map(|(file, cell)| Edit { file, cell, start: start.into(), end: end.into(), text })
    };
    let fix = |Fix { title, safety, edits }: finding::Fix| {
        Some(Fix { title, safety, edits: edits.into_iter().map(edit).collect::<Option<_>>()? })
    };
    let related =
        |related: Related<Site>| Some(Related { place: place(name, related.place)?, message: related.message });
    Some(Finding {
        kind: found.kind,
        rule: found.rule,
        severity: found.severity,
        measured: found.measured,
        place: place(name, found.place)?,
        message: found.message,
        device: found.device,
        holder: found.holder,
        bytes: found.bytes,
        bytes_per_iteration: found.bytes_per_iteration,
        related: found.related.into_iter().filter_map(related).collect(),
        fixes: found.fixes.into_iter().filter_map(fix).collect(),
    })
}
