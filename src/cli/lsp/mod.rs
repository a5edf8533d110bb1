//! `tfp lsp`: the Language Server Protocol on standard input and output.

mod document;
mod lines;

use lsp_server::{Connection, ErrorCode, Message, Notification, Request, Response};
use rustc_hash::FxHashMap;
use serde_json::{Value as Json, json};

use self::document::Document;
use crate::error::{Error, Result, ensure, fault};

pub fn serve() -> Result<()> {
    let (connection, threads) = Connection::stdio();
    let capabilities = json!({
        "textDocumentSync": {"openClose": true, "change": 1, "save": true},
        "hoverProvider": true,
        "definitionProvider": true,
        "inlayHintProvider": true,
        "documentFormattingProvider": true,
        "completionProvider": {"triggerCharacters": [".", "/"]},
        "signatureHelpProvider": {"triggerCharacters": ["(", ","]},
    });
    connection.initialize(capabilities).map_err(broken)?;
    let was_shut_down = Server { connection, documents: FxHashMap::default() }.run()?;
    threads.join().map_err(broken)?;
    ensure!(was_shut_down, "the editor left without asking the server to shut down");
    Ok(())
}

fn broken(cause: impl std::fmt::Display) -> Error {
    fault!("the connection to the editor failed: {cause}"; "`tfp lsp` is for an editor to start")
}

struct Server {
    connection: Connection,
    /// By URI.
    documents: FxHashMap<String, Document>,
}

impl Server {
    fn run(mut self) -> Result<bool> {
        let mut changed: Vec<String> = Vec::new();
        while let Ok(message) = self.connection.receiver.recv() {
            match message {
                Message::Request(request) => {
                    self.publish(&mut changed)?;
                    if request.method == "shutdown" {
                        self.send(Response::new_ok(request.id, ()))?;
                        return self.await_exit().map(|()| true);
                    }
                    self.send(self.answer(request))?;
                }
                Message::Notification(notification) if notification.method == "exit" => break,
                Message::Notification(notification) => changed.extend(self.take_note(&notification)),
                Message::Response(_) => {}
            }
            // While keystrokes are waiting, checking the text before them would only fall further behind.
            if self.connection.receiver.is_empty() {
                self.publish(&mut changed)?;
            }
        }
        Ok(false)
    }

    /// After `shutdown` every request is invalid, and every notification but `exit` is dropped.
    fn await_exit(&self) -> Result<()> {
        for message in &self.connection.receiver {
            match message {
                Message::Notification(notification) if notification.method == "exit" => break,
                Message::Request(Request { id, .. }) => self.send(Response::new_err(
                    id,
                    ErrorCode::InvalidRequest as i32,
                    "the server is shut down".into(),
                ))?,
                _ => {}
            }
        }
        Ok(())
    }

    fn send(&self, message: impl Into<Message>) -> Result<()> {
        self.connection.sender.send(message.into()).map_err(broken)
    }

    /// Gives the URIs whose diagnostics may have changed.
    fn take_note(&mut self, Notification { method, params }: &Notification) -> Vec<String> {
        let Some(uri) = params["textDocument"]["uri"].as_str() else { return vec![] };
        let last_change = params["contentChanges"].as_array().and_then(|changes| changes.last());
        match (&**method, last_change.unwrap_or(&params["textDocument"])["text"].as_str()) {
            ("textDocument/didOpen" | "textDocument/didChange", Some(text)) => {
                _ = self.documents.insert(uri.into(), Document::new(uri, text))
            }
            ("textDocument/didClose", _) => _ = self.documents.remove(uri),
            // Any other may import it.
            ("textDocument/didSave", _) => {
                self.documents.values_mut().for_each(Document::forget_check);
                return self.documents.keys().cloned().collect();
            }
            _ => return vec![],
        }
        vec![uri.into()]
    }

    fn publish(&self, changed: &mut Vec<String>) -> Result<()> {
        changed.sort();
        changed.dedup();
        changed.drain(..).try_for_each(|uri| {
            let diagnostics = self.documents.get(&uri).map_or(json!([]), Document::diagnostics);
            self.send(Notification::new(
                "textDocument/publishDiagnostics".into(),
                json!({"uri": uri, "diagnostics": diagnostics}),
            ))
        })
    }

    fn answer(&self, Request { id, method, params }: Request) -> Response {
        let ask: fn(&Document, &Json) -> Option<Json> = match &*method {
            "textDocument/hover" => Document::hover,
            "textDocument/definition" => Document::definition,
            "textDocument/completion" => Document::completions,
            "textDocument/signatureHelp" => Document::signature,
            "textDocument/inlayHint" => Document::inlay_hints,
            "textDocument/formatting" => Document::formatting,
            _ => return Response::new_err(id, ErrorCode::MethodNotFound as i32, format!("tfp doesn't serve {method}")),
        };
        let document = params["textDocument"]["uri"].as_str().and_then(|uri| self.documents.get(uri));
        Response::new_ok(id, document.and_then(|document| ask(document, &params)))
    }
}
