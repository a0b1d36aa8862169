//! The routes that export, import and redact an owner's data.

use std::collections::HashMap;

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use futures_util::stream;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::routes;

use super::{
    Router, Shared,
    input::{Input, PathId},
};
use crate::{
    archive::{self, Record, Restorer},
    error::{Error, Result},
    model::{Digest, Identity, SessionId},
    sessions::{Imported, LogPart},
    store::{FileReader, JobKind, JobOrder, KnownFile, Redacted},
};

pub(super) fn routes() -> Router {
    Router::new()
        .routes(routes!(export))
        .routes(routes!(import))
        .routes(routes!(import_log))
        .routes(routes!(redact))
        .routes(routes!(list_imported_files, remember_imported_files))
}

/// Export all of the owner's data
///
/// Returns the sessions, summaries, memories, runs and audit rows as JSON Lines, which `recap import` reads
/// back. The last line is `{"end": …}`; an export without that line was cut short.
#[utoipa::path(get, path = "/export", tag = "Operations",
    responses((status = 200, description = "A record a line", body = String, content_type = "application/x-ndjson")))]
async fn export(State(app): Shared, identity: Identity) -> Result<impl IntoResponse> {
    let mut lines = archive::export(app.store.clone(), identity.owner).await?;
    let body = Body::from_stream(stream::poll_fn(move |context| lines.poll_recv(context)));
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], body))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"record": {"recap_export": {"format": 1}}}))]
struct ImportRecord {
    /// One line of an export.
    #[schema(value_type = Object)]
    record: Record,
}

/// Restore one record of an export
///
/// `recap import` sends the records in order. Sending a record again changes nothing. It is a 409 if the item
/// is already stored with different turns.
#[utoipa::path(post, path = "/import", tag = "Operations", request_body = ImportRecord,
    responses((status = 204, description = "It is on disk")))]
async fn import(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<ImportRecord>,
) -> Result<StatusCode> {
    let engine = app.summarizing.engines.default_engine();
    let restorer = Restorer {
        store: app.store.clone(),
        redactor: app.summarizing.redactor.clone(),
        locate: app.settings.repository_locator(),
        summary_job: app.sessions.history_job(),
        recovery_job: JobOrder { kind: JobKind::Recovery, engine, quiet: Default::default() },
    };
    restorer.restore(&identity.owner, request.record).await.map(|()| StatusCode::NO_CONTENT)
}

/// Add a log's new turns to a session
///
/// `recap import` uses this route, and `recap import --help` says which turns count as new. No stored turn is
/// removed unless `replace` is set.
#[utoipa::path(post, path = "/sessions/{id}/import", tag = "Operations", request_body = LogPart,
    responses((status = 200, description = "The turns are on disk", body = Imported)))]
async fn import_log(
    State(app): Shared,
    identity: Identity,
    PathId(id): PathId<SessionId>,
    Input(part): Input<LogPart>,
) -> Result<Json<Imported>> {
    app.sessions.import(&identity.owner, id, part).await.map(Json)
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"dry_run": true}))]
struct RedactRequest {
    /// Only count.
    dry_run: Option<bool>,
}

/// Mask secrets in data that is already stored
///
/// Applies the current redaction rules to all of the owner's turns and summaries. This cannot be undone.
#[utoipa::path(post, path = "/redact", tag = "Operations", request_body = RedactRequest,
    responses((status = 200, description = "What was masked, or would be", body = Redacted)))]
async fn redact(
    State(app): Shared,
    identity: Identity,
    Input(request): Input<RedactRequest>,
) -> Result<Json<Redacted>> {
    app.redact(Some(&identity.owner), request.dry_run == Some(true)).await.map(Json)
}

#[derive(Deserialize, Serialize, ToSchema)]
#[serde(deny_unknown_fields)]
#[schema(example = json!({"files": {"5f0c2d9e8b7a4c315f0c2d9e8b7a4c31": {"bytes": 2048, "modified": "2026-03-01T09:30:00Z"}}}))]
pub struct ImportedFiles {
    /// The files, each under a key of 32 hexadecimal digits that identifies it.
    pub files: HashMap<String, KnownFile>,
}

impl ImportedFiles {
    pub const MAX_FILES: usize = 1000;
    pub const MAX_BOOKMARK_BYTES: usize = 48 << 10;
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct FileKeys {
    /// Only the files with these keys, separated by commas. Bookmarks are included only if you give keys.
    keys: Option<String>,
}

/// The files that `recap import` need not read again while they are unchanged
///
/// Deleting a session, or replacing an imported one, empties the list.
#[utoipa::path(get, path = "/import/files", tag = "Operations", params(FileKeys),
    responses((status = 200, description = "Each as it was when it was read", body = ImportedFiles)))]
async fn list_imported_files(
    State(app): Shared,
    Identity { owner, .. }: Identity,
    Input(FileKeys { keys }): Input<FileKeys>,
) -> Result<Json<ImportedFiles>> {
    let files = match keys {
        Some(keys) => {
            let keys: Vec<_> = keys.split(',').filter(|key| Digest::from_hex(key).is_some()).collect();
            app.store.imported_files(&owner, &keys).await?
        }
        None => {
            let all = app.store.known_files(&owner, FileReader::Importer).await?;
            all.into_iter().map(|(key, state)| (key, state.into())).collect()
        }
    };
    Ok(Json(ImportedFiles { files }))
}

/// Record up to 1,000 files as imported
#[utoipa::path(post, path = "/import/files", tag = "Operations", request_body = ImportedFiles,
    responses((status = 204, description = "They are on disk")))]
async fn remember_imported_files(
    State(app): Shared,
    identity: Identity,
    Input(ImportedFiles { files }): Input<ImportedFiles>,
) -> Result<StatusCode> {
    if files.len() > ImportedFiles::MAX_FILES || files.keys().any(|key| Digest::from_hex(key).is_none()) {
        return Err(Error::invalid("`files` takes at most 1000 keys, each of 32 hexadecimal digits"));
    }
    let mut bookmarks = files.values().filter_map(|file| file.bookmark.as_ref());
    if bookmarks.any(|bookmark| bookmark.len() > ImportedFiles::MAX_BOOKMARK_BYTES || bookmark.contains('\0'))
    {
        return Err(Error::invalid("a `bookmark` takes at most 48 KiB of text, without NUL"));
    }
    app.store
        .remember_files(&identity.owner, FileReader::Importer, files)
        .await
        .map(|()| StatusCode::NO_CONTENT)
}
