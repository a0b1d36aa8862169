//! Reading a request's parameters, from its JSON body or its query string.

use std::{borrow::Cow, collections::BTreeMap};

use axum::{
    extract::{FromRequest, FromRequestParts, Path, Request},
    http::{Method, request::Parts},
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, value::RawValue};

use super::body;
use crate::{
    error::{Error, Result},
    runtime::cpu,
    transcript::json,
};

/// The most JSON values in a body. Each costs memory however short it is. A million turns of a few fields
/// fit.
const MAX_VALUES: usize = 5_000_000;

/// The parameters that are not strings, for reading a query string as the JSON it stands for.
const NUMBERS: &[&str] = &[
    "top_k",
    "drill_top_k",
    "drill_per_item_top_k",
    "limit",
    "message_index",
    "span",
    "max_chars",
    "start_char",
    "span_start",
    "span_end",
    "max_tokens",
    "page",
];
const FLAGS: &[&str] = &["subagents", "drill", "parts", "has_errors", "all_users"];
const LISTS: &[&str] = &["exclude_sessions"];

/// The query string of a `GET`, or else the body, which is JSON whatever `Content-Type` says.
pub struct Input<T>(pub T);

/// [`Input`], and the body as it came if broken escapes had to be replaced in it.
pub(super) struct Repaired<T>(pub T, pub Option<String>);

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Input<T> {
    type Rejection = Error;

    async fn from_request(request: Request, state: &S) -> Result<Self> {
        if matches!(*request.method(), Method::GET | Method::HEAD) {
            return from_query(request.uri().query().unwrap_or_default()).map(Self);
        }
        Repaired::from_request(request, state).await.map(|Repaired(input, _)| Self(input))
    }
}

impl<S: Send + Sync, T: DeserializeOwned + Send + 'static> FromRequest<S> for Repaired<T> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        if let Some((name, _)) =
            form_urlencoded::parse(request.uri().query().unwrap_or_default().as_bytes()).next()
        {
            return Err(Error::invalid(format!(
                "`{name}` is in the URL, but a {} takes its parameters in the JSON body",
                request.method()
            )));
        }
        let body = body::read(request).await?;
        cpu::over(body.len() / 8, move || from_body(&body)).await
    }
}

impl<T: DeserializeOwned> Input<T> {
    pub fn from_json(json: &Value) -> Result<Self> {
        parse(&json::replace_broken_escapes(&json.to_string())).map(Self)
    }
}

fn from_body<T: DeserializeOwned>(body: &[u8]) -> Result<Repaired<T>> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(body);
    if is_malformed {
        return Err(Error::invalid("the body is not UTF-8; save or send it as UTF-8"));
    }
    let repaired = json::replace_broken_escapes(&text);
    let input = parse(if repaired.trim().is_empty() { "{}" } else { &repaired })?;
    let was_repaired = matches!(repaired, Cow::Owned(_));
    Ok(Repaired(input, was_repaired.then(|| text.into_owned())))
}

pub fn refuse_too_many_values(json: &str) -> Result<()> {
    match json::has_more_values_than(json, MAX_VALUES) {
        true => {
            Err(Error::invalid(format!("the body has more than {MAX_VALUES} JSON values; send it in parts")))
        }
        false => Ok(()),
    }
}

fn parse<T: DeserializeOwned>(json: &str) -> Result<T> {
    // serde would also fill a struct from a list.
    if !json.trim_start().starts_with('{') {
        return Err(Error::invalid(
            "the body must be one JSON object, such as {\"turns\": […]} or {\"query\": \"…\"}",
        ));
    }
    refuse_too_many_values(json)?;
    let not_json = |cause: &serde_json::Error| Error::invalid(format!("the body is not valid JSON: {cause}"));
    let mut reader = serde_json::Deserializer::from_str(json);
    let input = serde_path_to_error::deserialize(&mut reader).map_err(|error| {
        match (serde_json::from_str::<&RawValue>(json), error.path().to_string()) {
            (Err(cause), _) => not_json(&cause),
            (_, path) if path == "." => Error::invalid(json::reason(error.inner())),
            (_, path) => Error::invalid(format!(
                "`{}`: {}",
                crate::text::clip(&path, 200),
                json::reason(error.inner())
            )),
        }
    })?;
    reader.end().map(|()| input).map_err(|cause| not_json(&cause))
}

fn from_query<T: DeserializeOwned>(query: &str) -> Result<T> {
    let mut fields = Map::new();
    let mut metadata = BTreeMap::new();
    for (name, text) in form_urlencoded::parse(query.as_bytes()) {
        let is_repeated = if let Some(key) = name.strip_prefix("metadata.") {
            metadata.insert(key.to_owned(), text).is_some()
        } else if LISTS.contains(&&*name) {
            if let Value::Array(list) = fields.entry(&*name).or_insert(Value::Array(Vec::new())) {
                list.extend(text.split(',').filter(|entry| !entry.is_empty()).map(Value::from));
            }
            false
        } else {
            fields.insert(name.to_string(), query_value(&name, &text)).is_some()
        };
        if is_repeated {
            return Err(Error::invalid(format!("`{name}` is given twice")));
        }
    }
    if !metadata.is_empty() {
        fields.insert("metadata".into(), serde_json::json!(metadata));
    }
    Input::from_json(&fields.into()).map(|Input(input)| input)
}

fn query_value(name: &str, text: &str) -> Value {
    match name {
        "query" => text.into(),
        _ if text.is_empty() => Value::Null,
        _ if NUMBERS.contains(&name) || FLAGS.contains(&name) => {
            serde_json::from_str(&text.to_lowercase()).unwrap_or(text.into())
        }
        // The `+` of an offset that was pasted into a URL has become a space.
        "since" | "until" => match text.rsplit_once(' ') {
            Some((time, offset)) if time.contains(':') => format!("{time}+{offset}").into(),
            _ => text.into(),
        },
        _ => text.into(),
    }
}

/// The `{id}` of the path.
pub struct PathId<T>(pub T);

impl<S: Send + Sync, T: std::str::FromStr<Err: std::fmt::Display>> FromRequestParts<S> for PathId<T> {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Result<Self> {
        let Path(id) = Path::<String>::from_request_parts(parts, state)
            .await
            .map_err(|_| Error::invalid("`id` is not UTF-8"))?;
        id.parse().map(Self).map_err(|reason| Error::invalid(format!("`id`: {reason}")))
    }
}
