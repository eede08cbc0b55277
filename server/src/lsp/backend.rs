//! The LSP handlers. No notification awaits: edits must be applied in order, and awaiting the client can deadlock.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::{Value, json};
use tokio::sync::Notify;
use tower_lsp_server::jsonrpc::Result;
use tower_lsp_server::ls_types::*;
use tower_lsp_server::{Client, LanguageServer};
use vramlens_protocol::host::now;

use super::annotations::Annotations;
use super::documents::Documents;
use super::findings::Findings;
use super::pairing::Pairing;
use super::predictions::Predictions;
use super::{holders, to_proto};
use crate::measure::{Hub, discover, lock};
use crate::present::hint::DEFAULT_MINIMUM;

/// The least time between two rounds of refreshing the editor, unless the user has typed.
const REFRESH_SPACING: Duration = Duration::from_millis(80);
/// In microseconds.
const CENSUS_PATIENCE: u64 = 2_000_000;

#[derive(Default)]
struct Editor {
    documents: Documents,
    pairing: Pairing,
    predictions: Predictions,
    minimum_hint: Option<u64>,
    takes_hint_refresh: bool,
    watches_files: bool,
}

#[derive(Clone)]
pub struct Backend {
    client: Client,
    hub: Arc<Hub>,
    editor: Arc<Mutex<Editor>>,
    changed: Arc<Notify>,
    edited: Arc<Notify>,
}

impl Backend {
    pub fn new(client: Client) -> Self {
        let changed = Arc::new(Notify::new());
        let notify = changed.clone();
        Backend {
            client,
            hub: Hub::start(move || notify.notify_one()),
            editor: Arc::default(),
            changed,
            edited: Arc::default(),
        }
    }

    fn edit(&self, change: impl FnOnce(&mut Editor)) {
        change(&mut lock(&self.editor));
        self.changed.notify_one();
        self.edited.notify_one();
    }

    /// Brings all up to date, and reads each open document, or `only` one.
    fn read<T>(&self, only: Option<&Uri>, read: impl Fn(&Findings) -> Option<T>) -> Vec<T> {
        let Editor { documents, pairing, predictions, .. } = &mut *lock(&self.editor);
        predictions.update(documents).into_iter().for_each(self.warner());
        let sessions = lock(&self.hub.sessions);
        let pairs = &pairing.pair(documents, &sessions);
        let wanted = predictions.documents().filter(|(uri, ..)| only.is_none_or(|only| only == *uri));
        wanted.filter_map(|(uri, unit, module)| read(&Findings { uri, module, unit, documents, pairs })).collect()
    }

    /// Running code is asked for a fresh census; it answers between two bytecodes, so perhaps not soon.
    pub async fn holders(&self, params: holders::Params) -> Result<Option<Vec<holders::Holder>>> {
        let (uri, asked) = (Some(&params.text_document.uri), now());
        let mut is_awaited = self.read(uri, |shown| Some(shown.session()?.ask_for_census())) == [true];
        while is_awaited && now() < asked + CENSUS_PATIENCE {
            tokio::time::sleep(Duration::from_millis(20)).await;
            let time = |shown: &Findings| Some(shown.session()?.evidence.latest.as_ref()?.time);
            is_awaited = self.read(uri, time).pop() < Some(asked);
        }
        Ok(self.read(uri, |shown| shown.holders()).pop())
    }

    fn all_diagnostics(&self) -> HashMap<Uri, Vec<Diagnostic>> {
        let of_one = |shown: &Findings| Some((shown.uri.clone(), shown.diagnostics())).filter(|it| !it.1.is_empty());
        self.read(None, of_one).into_iter().collect()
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
            if lock(&self.editor).predictions.is_partial() {
                // The diagnostics around the edit go out before the other cells are looked at.
                tokio::time::sleep(Duration::from_millis(1)).await;
                self.edit(|editor| editor.predictions.complete());
            }
            let _ = tokio::time::timeout(REFRESH_SPACING, self.edited.notified()).await;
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

fn watch_settings() -> Registration {
    Registration {
        id: "settings".to_owned(),
        method: "workspace/didChangeWatchedFiles".to_owned(),
        register_options: Some(json!({"watchers": [{"globPattern": "**/pyproject.toml"}]})),
    }
}

impl LanguageServer for Backend {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let workspace = params.capabilities.workspace.unwrap_or_default();
        self.edit(|editor| {
            editor.takes_hint_refresh = workspace.inlay_hint.and_then(|it| it.refresh_support) == Some(true);
            editor.watches_files =
                workspace.did_change_watched_files.and_then(|it| it.dynamic_registration) == Some(true);
        });
        self.configure(&params.initialization_options.unwrap_or_default());
        let server_info =
            Some(ServerInfo { name: "vramlens".to_owned(), version: Some(env!("CARGO_PKG_VERSION").to_owned()) });
        Ok(InitializeResult { capabilities: capabilities(), server_info, ..InitializeResult::default() })
    }

    async fn initialized(&self, _: InitializedParams) {
        discover(self.hub.clone(), self.warner());
        tokio::spawn(self.clone().keep_refreshing());
        if lock(&self.editor).watches_files {
            let client = self.client.clone();
            tokio::spawn(async move { client.register_capability(vec![watch_settings()]).await });
        }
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

    /// Only `pyproject.toml` is watched.
    async fn did_change_watched_files(&self, _: DidChangeWatchedFilesParams) {
        self.edit(|editor| editor.predictions.forget());
    }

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
        let hints = |shown: &Findings| Some(Annotations::of(shown)?.hints(params.range, minimum));
        Ok(Some(self.read(Some(&params.text_document.uri), hints).pop().unwrap_or_default()))
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let TextDocumentPositionParams { text_document, position } = params.text_document_position_params;
        let hover = |shown: &Findings| {
            let remedies = shown.remedies(position.line);
            let measured = Annotations::of(shown).and_then(|it| it.hover(position.line, &remedies, self.hub.no_nvml()));
            Some(measured.unwrap_or(remedies).join("\n\n")).filter(|markdown| !markdown.is_empty())
        };
        Ok(self.read(Some(&text_document.uri), hover).pop().map(to_proto::hover))
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let wanted = params.context.only.is_none_or(|kinds| kinds.contains(&CodeActionKind::QUICKFIX));
        let actions = self.read(Some(&params.text_document.uri), |shown| wanted.then(|| shown.actions(params.range)));
        Ok(Some(actions.into_iter().flatten().map(CodeActionOrCommand::CodeAction).collect()))
    }
}
