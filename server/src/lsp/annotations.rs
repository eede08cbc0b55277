//! What one document shows, from the session that last ran it.

use std::collections::HashMap;

use tower_lsp_server::ls_types::{CodeAction, Diagnostic, Hover, InlayHint, Location, Range, Uri};
use vramlens_protocol::probe::Site;

use super::documents::Documents;
use super::pairing::Paired;
use super::to_proto;
use crate::finding::Finding;
use crate::measure::Session;
use crate::present::hint::Style;
use crate::present::hover::{device_totals, line_figures};
use crate::syntax::Module;

pub struct Annotations<'a> {
    documents: &'a Documents,
    pairs: &'a HashMap<Uri, (&'a Session, &'a Module)>,
    session: &'a Session,
    here: Paired<'a>,
}

impl<'a> Annotations<'a> {
    pub fn of(uri: &Uri, documents: &'a Documents, pairs: &'a HashMap<Uri, (&'a Session, &'a Module)>) -> Option<Self> {
        let &(session, module) = pairs.get(uri)?;
        Some(Annotations {
            documents,
            pairs,
            session,
            here: Paired::new(uri.clone(), module, documents.texts.get(uri)?),
        })
    }

    /// The statements that are as they ran, with their first and last lines now.
    fn statements(&self) -> impl Iterator<Item = (Site, (u32, u32))> {
        let lines = 1..=self.here.module.text.lines().count() as u32;
        lines.filter_map(|line| Some((Site { source: self.here.module.id, line }, self.here.statement(line)?)))
    }

    pub fn hints(&self, range: Range, minimum: u64) -> Vec<InlayHint> {
        let (summary, style) = (self.session.summary(), Style::new(self.session, minimum));
        let mut hints: Vec<_> = (self.statements())
            .filter_map(|(site, (first, _))| {
                Some((first, style.hint(summary.at(site), self.session.finding_at(site))?))
            })
            .collect();
        // Beside exact tensor figures this is mostly the CUDA context; the hover's device totals include it.
        if !self.session.uses_gpu() || self.session.status.sampled_because.is_some() {
            let unplaced = summary.unplaced.get(&self.here.module.id).and_then(|figures| style.unplaced_hint(figures));
            hints.extend(self.statements().next().map(|(_, (first, _))| first).zip(unplaced));
        }
        hints.retain(|(line, _)| (range.start.line..=range.end.line).contains(line));
        hints.into_iter().map(|(line, label)| to_proto::hint(&self.here, line, label)).collect()
    }

    pub fn hover(&self, line: u32, no_nvml: Option<&str>) -> Option<Hover> {
        let summary = self.session.summary();
        let (site, _) = (self.statements().filter(|(_, (first, last))| (*first..=*last).contains(&line)))
            .find(|(site, _)| summary.lines.contains_key(site) || self.session.finding_at(*site).is_some())?;
        let figures = summary.at(site);
        let mut blocks: Vec<_> = figures.iter().map(|(device, figures)| line_figures(*device, figures)).collect();
        blocks
            .extend(self.session.finding_at(site).into_iter().flat_map(|finding| &finding.fixes).map(to_proto::remedy));
        let is_relevant = |id: &String| {
            figures.iter().any(|(device, _)| device.to_string() == *id)
                || self.session.finding_at(site).is_some_and(|finding| finding.device.as_ref() == Some(id))
        };
        let devices = self.session.devices_in_use().into_iter().map(|device| self.session.device(device));
        blocks.extend(devices.filter(|device| is_relevant(&device.id)).map(|device| device_totals(&device)));
        blocks.extend(self.session.notes(no_nvml).iter().map(|note| to_proto::escaped(note)));
        Some(to_proto::hover(blocks.join("\n\n")))
    }

    fn findings(&self) -> impl Iterator<Item = (&'a Finding, Diagnostic)> {
        self.session.findings.iter().filter(|finding| finding.place.source == self.here.module.id).filter_map(
            |finding| {
                let range = to_proto::statement_range(&self.here, finding.place.line)?;
                let related = finding
                    .related
                    .iter()
                    .filter_map(|related| Some((self.location(related.place)?, related.message.clone())));
                Some((finding, to_proto::diagnostic(finding, range, related.collect())))
            },
        )
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        self.findings().map(|(_, diagnostic)| diagnostic).collect()
    }

    pub fn actions(&self, range: Range) -> Vec<CodeAction> {
        let touches = |diagnostic: &Diagnostic| {
            diagnostic.range.start.line <= range.end.line && range.start.line <= diagnostic.range.end.line
        };
        let mut actions = Vec::new();
        for (finding, diagnostic) in self.findings().filter(|(_, diagnostic)| touches(diagnostic)) {
            actions.extend(
                finding
                    .fixes
                    .iter()
                    .filter_map(|fix| to_proto::action(&self.here, finding.place.line, fix, &diagnostic)),
            );
        }
        actions
    }

    fn location(&self, site: Site) -> Option<Location> {
        let module = self.session.modules.get(&site.source)?;
        let open = self
            .pairs
            .iter()
            .find(|(_, (_, paired))| std::ptr::eq(*paired, module))
            .and_then(|(uri, _)| Some((uri.clone(), self.documents.texts.get(uri)?.as_str())));
        let (uri, text) = open.or_else(|| Some((to_proto::file_uri(&module.origin)?, &module.text)))?;
        let paired = Paired::new(uri, module, text);
        Some(Location { range: to_proto::statement_range(&paired, site.line)?, uri: paired.uri })
    }
}
