//! The language server: a thin adapter between LSP and the sessions.

mod annotations;
mod backend;
mod documents;
mod findings;
mod holders;
mod manual;
mod pairing;
mod predictions;
mod to_proto;

use tower_lsp_server::{LspService, Server};

pub fn serve() -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build()?;
    runtime.block_on(async {
        let (service, socket) = LspService::build(backend::Backend::new)
            .custom_method("vramlens/holders", backend::Backend::holders)
            .finish();
        Server::new(tokio::io::stdin(), tokio::io::stdout(), socket).serve(service).await;
    });
    // A read of standard input may still be blocked.
    runtime.shutdown_background();
    Ok(())
}
