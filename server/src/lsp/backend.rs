//! The LSP handlers. None awaits: edits must be applied in order, and awaiting the client here can deadlock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tokio::sync::Notify;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::*;
use tower_lsp_server::{Client, LanguageServer};

use super::annotations::Annotations;
use super::documents::Documents;
use super::pairing::Pairing;
use crate::measure::{Hub, discover, lock};
use crate::present::hint::DEFAULT_MINIMUM;

/// The least time between two rounds of refreshing the editor.
const REFRESH_SPACING: Duration = Duration::from_millis(80);

#[derive(Default)]
struct Editor {
    documents: Documents,
    pairing: Pairing,
    minimum_hint: Option<u64>,
    takes_hint_refresh: bool,
}

#[derive(Clone)]
pub struct Backend {
    client: Client,
    hub: Arc<Hub>,
    editor: Arc<Mutex<Editor>>,
    changed: Arc<Notify>,
}

impl Backend {
    pub fn new(client: Client) -> Self {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        Backend { client, hub: Hub::start(move || notify.notify_one()), editor: Arc::default(), changed }
    }

    fn edit(&self, change: impl FnOnce(&mut Editor)) {
        change(&mut lock(&self.editor));
        self.changed.notify_one();
    }

    fn annotated<T>(&self, uri: &Uri, read: impl FnOnce(Annotations) -> T) -> Option<T> {
        let (Editor { documents, pairing, .. }, sessions) = (&mut *lock(&self.editor), lock(&self.hub.sessions));
        Annotations::of(uri, documents, &pairing.pair(documents, &sessions)).map(read)
    }

    fn all_diagnostics(&self) -> HashMap<Uri, Vec<Diagnostic>> {
        let (Editor { documents, pairing, .. }, sessions) = (&mut *lock(&self.editor), lock(&self.hub.sessions));
        let pairs = pairing.pair(documents, &sessions);
        let warned = pairs
            .iter()
            .filter(|(_, (session, module))| session.findings.iter().any(|finding| finding.place.source == module.id));
        warned
            .filter_map(|(uri, _)| Some((uri.clone(), Annotations::of(uri, documents, &pairs)?.diagnostics())))
            .collect()
    }

    async fn keep_refreshing(self) {
        let mut published = HashMap::new();
        let refresh_wanted = Arc::new(Notify::new());
        // On a task of its own, so that a client that is slow to answer does not hold up diagnostics.
        let (client, wanted) = (self.client.clone(), refresh_wanted.clone());
        tokio::spawn(async move {
            loop {
                wanted.notified().await;
                let _ = client.inlay_hint_refresh().await;
            }
        });
        loop {
            self.changed.notified().await;
            if lock(&self.editor).takes_hint_refresh && !lock(&self.hub.sessions).is_empty() {
                refresh_wanted.notify_one();
            }
            let current = self.all_diagnostics();
            for gone in published.keys().filter(|uri| !current.contains_key(*uri)).cloned().collect::<Vec<Uri>>() {
                self.client.publish_diagnostics(gone, Vec::new(), None).await;
            }
            for (uri, diagnostics) in &current {
                if published.get(uri) != Some(diagnostics) {
                    self.client.publish_diagnostics(uri.clone(), diagnostics.clone(), None).await;
                }
            }
            published = current;
            tokio::time::sleep(REFRESH_SPACING).await;
        }
    }

    fn configure(&self, settings: &Value) {
        let Some(value) = settings.get("vramlens").unwrap_or(settings).get("minimumHintMiB") else { return };
        match value.as_f64().filter(|mib| *mib >= 0.0) {
            Some(mib) => self.edit(|editor| editor.minimum_hint = Some((mib * f64::from(1 << 20)) as u64)),
            None => self.warner()(format!("minimumHintMiB must be a number of 0 or more, not {value}")),
        }
    }

    /// Shows the user a message, from any thread.
    fn warner(&self) -> impl Fn(String) + Clone + Send + 'static {
        let (client, runtime) = (self.client.clone(), tokio::runtime::Handle::current());
        move |message| {
            let client = client.clone();
            runtime
                .spawn(async move { client.show_message(MessageType::WARNING, format!("vramlens: {message}")).await });
        }
    }
}

fn capabilities() -> ServerCapabilities {
    let python_cells = NotebookSelector::ByCells {
        notebook: None,
        cells: vec![NotebookCellSelector { language: "python".to_owned() }],
    };
    ServerCapabilities {
        text_document_sync: Some(TextDocumentSyncKind::INCREMENTAL.into()),
        notebook_document_sync: Some(OneOf::Left(NotebookDocumentSyncOptions {
            notebook_selector: vec![python_cells],
            save: None,
        })),
        inlay_hint_provider: Some(OneOf::Left(true)),
        hover_provider: Some(true.into()),
        code_action_provider: Some(
            CodeActionOptions { code_action_kinds: Some(vec![CodeActionKind::QUICKFIX]), ..Default::default() }.into(),
        ),
        ..ServerCapabilities::default()
    }
}

impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let takes_refresh = params.capabilities.workspace.and_then(|workspace| workspace.inlay_hint?.refresh_support);
        lock(&self.editor).takes_hint_refresh = takes_refresh == Some(true);
        self.configure(&params.initialization_options.unwrap_or_default());
        let server_info =
            Some(ServerInfo { name: "vramlens".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) });
        Ok(InitializeResult { capabilities: capabilities(), server_info, ..InitializeResult::default() })
    }

    async fn initialized(&self, _: InitializedParams) {
        discover(self.hub.clone(), self.warner());
        tokio::spawn(self.clone().keep_refreshing());
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_change_configuration(&self, params: DidChangeConfigurationParams) {
        self.configure(&params.settings);
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        self.edit(|editor| editor.documents.open(params.text_document));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        self.edit(|editor| editor.documents.change(&params.text_document.uri, params.content_changes));
    }

    async fn did_save(&self, _: DidSaveTextDocumentParams) {}

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.edit(|editor| drop(editor.documents.texts.remove(&params.text_document.uri)));
    }

    async fn notebook_did_open(&self, params: DidOpenNotebookDocumentParams) {
        self.edit(|editor| editor.documents.open_notebook(params));
    }

    async fn notebook_did_change(&self, params: DidChangeNotebookDocumentParams) {
        self.edit(|editor| editor.documents.change_notebook(params));
    }

    async fn notebook_did_close(&self, params: DidCloseNotebookDocumentParams) {
        self.edit(|editor| editor.documents.close_notebook(params));
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        let minimum = lock(&self.editor).minimum_hint.unwrap_or(DEFAULT_MINIMUM);
        Ok(Some(
            self.annotated(&params.text_document.uri, |shown| shown.hints(params.range, minimum)).unwrap_or_default(),
        ))
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let TextDocumentPositionParams { text_document, position } = params.text_document_position_params;
        Ok(self.annotated(&text_document.uri, |shown| shown.hover(position.line, self.hub.no_nvml())).flatten())
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let wanted = params.context.only.is_none_or(|kinds| kinds.contains(&CodeActionKind::QUICKFIX));
        let actions = self.annotated(&params.text_document.uri, |shown| shown.actions(params.range)).filter(|_| wanted);
        Ok(Some(actions.into_iter().flatten().map(CodeActionOrCommand::CodeAction).collect()))
    }
}
