//! Who may call, and as whom.

use std::{net::IpAddr, str::FromStr};

use axum::{
    extract::{FromRequestParts, Request},
    http::{HeaderMap, header, request::Parts, uri::Authority},
    middleware::Next,
    response::Response,
};

use crate::{
    error::{Code, Error, Result},
    identity::{Identity, Owner, RunId, SessionId},
};

pub(super) const TENANT: &str = "X-Tenant-Id";
pub(super) const USER: &str = "X-User-Id";
pub(super) const SESSION: &str = "X-Session-Id";
pub(super) const RUN: &str = "X-Run-Id";

/// A caller that has named its session.
pub(super) struct InSession(pub Identity, pub SessionId);

/// A caller that has named its session and run.
pub(super) struct InRun(pub Identity, pub SessionId, pub RunId);

fn id<T: FromStr<Err = String>>(headers: &HeaderMap, name: &str) -> Result<Option<T>> {
    let mut values = headers.get_all(name).iter().filter(|value| !value.is_empty());
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(Error::invalid(format!("`{name}` is sent twice, with different values")));
    }
    let text = std::str::from_utf8(value.as_bytes()).map_err(|_| "it is not UTF-8".to_owned());
    text.and_then(str::parse).map(Some).map_err(|reason| Error::invalid(format!("`{name}`: {reason}")))
}

/// Fails unless all the headers that the route `needs` are there.
fn identify(headers: &HeaderMap, needs: &[&str]) -> Result<Identity> {
    let missing: Vec<_> = needs
        .iter()
        .copied()
        .filter(|name| headers.get(*name).is_none_or(|value| value.is_empty()))
        .collect();
    match (id(headers, TENANT)?, id(headers, USER)?) {
        (Some(tenant), Some(user)) if missing.is_empty() => Ok(Identity {
            owner: Owner::new(tenant, user),
            session: id(headers, SESSION)?,
            run: id(headers, RUN)?,
        }),
        _ => {
            let detail = format!("missing headers: {}. Any id will do: try `local`", missing.join(", "));
            Err(Error::new(Code::IdentityRequired, detail))
        }
    }
}

fn required<T: Clone>(id: &Option<T>) -> Result<T> {
    id.clone().ok_or_else(|| Error::internal("a required header went unchecked"))
}

impl<S: Sync> FromRequestParts<S> for Identity {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        identify(&parts.headers, &[TENANT, USER])
    }
}

impl<S: Sync> FromRequestParts<S> for InSession {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let identity = identify(&parts.headers, &[TENANT, USER, SESSION])?;
        required(&identity.session).map(|session| Self(identity, session))
    }
}

impl<S: Sync> FromRequestParts<S> for InRun {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, _: &S) -> Result<Self> {
        let identity = identify(&parts.headers, &[TENANT, USER, SESSION, RUN])?;
        let (session, run) = (required(&identity.session)?, required(&identity.run)?);
        Ok(Self(identity, session, run))
    }
}

/// A web page could otherwise reach a loopback server through a name of its own that it points here.
pub(super) async fn refuse_foreign_host(request: Request, next: Next) -> Result<Response> {
    let is_loopback = |host: &str| {
        let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
        host.eq_ignore_ascii_case("localhost") || address.is_ok_and(|address| address.is_loopback())
    };
    let host = request.headers().get(header::HOST).map(|host| Authority::try_from(host.as_bytes()));
    if host.is_some_and(|host| !host.is_ok_and(|host| is_loopback(host.host()))) {
        let detail = "this server trusts identity headers, so it answers only to `Host` localhost or 127.0.0.1; \
                      behind a gateway, set RECAP_TRUST_HEADERS=true";
        return Err(Error::new(Code::Forbidden, detail));
    }
    Ok(next.run(request).await)
}
