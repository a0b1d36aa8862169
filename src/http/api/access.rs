//! Authentication and authorization of requests: API keys, identity headers, and whose data a caller may see.

use std::{fmt::Display, str::FromStr, sync::Arc};

use axum::{
    extract::FromRequestParts,
    http::{HeaderMap, header, request::Parts},
};

use crate::{
    app::App,
    error::{Code, Error, Result},
    model::{Identity, Owner, Owners, RunId, SessionId},
    store::Grant,
};

pub const TENANT: &str = "X-Tenant-Id";
pub const USER: &str = "X-User-Id";
pub const SESSION: &str = "X-Session-Id";
pub const RUN: &str = "X-Run-Id";
/// The header with an id for a tenant or user that nothing else names. /docs sends it, since it cannot know
/// what a key leaves open.
pub const DEFAULT_ID: &str = "X-Default-Id";

/// The routes that change nothing even by `POST`. Any other needs a key that may write.
const READ_ONLY_ROUTES: &[&str] =
    &["/summary_search", "/drill_tree", "/session_search", "/session_expand", "/context_search", "/mcp"];

/// A caller that has named its session.
pub(super) struct InSession(pub Identity, pub SessionId);

/// A caller that has named its session and run.
pub(super) struct InRun(pub Identity, pub SessionId, pub RunId);

/// A caller, and whether they may ask for their whole tenant.
pub struct AccessScope {
    pub identity: Identity,
    pub has_tenant: bool,
    /// Whether they have the tenant by a key, and not only because the server has none.
    pub has_tenant_key: bool,
}

impl AccessScope {
    /// `grant` is `None` on a server without keys.
    pub fn new(app: &App, identity: Identity, grant: Option<&Grant>) -> Self {
        // A gateway vouches for one user at a time.
        let has_tenant = !app.settings.trust_headers && grant.is_none_or(|grant| grant.user.is_none());
        Self { identity, has_tenant, has_tenant_key: has_tenant && grant.is_some() }
    }

    pub fn own(identity: Identity) -> Self {
        Self { identity, has_tenant: false, has_tenant_key: false }
    }

    pub fn owners(&self, all_users: Option<bool>) -> Result<Owners> {
        let refusal = "`all_users` needs a key that names no user, and is not offered behind RECAP_TRUST_HEADERS \
                       or to tools";
        match all_users {
            Some(true) if self.has_tenant => Ok(Owners::AllOf(self.identity.owner.tenant().clone())),
            Some(true) => Err(Error::new(Code::Forbidden, refusal)),
            _ => Ok((&self.identity.owner).into()),
        }
    }
}

/// Parses the id in the header `name`. An empty header counts as absent.
pub fn id<T: FromStr<Err = String>>(headers: &HeaderMap, name: &str) -> Result<Option<T>> {
    let mut values = headers.get_all(name).iter().filter(|value| !value.is_empty());
    let Some(value) = values.next() else { return Ok(None) };
    if values.any(|other| other != value) {
        return Err(Error::invalid(format!("`{name}` is sent twice, with different values")));
    }
    let text = std::str::from_utf8(value.as_bytes()).map_err(|_| "it is not UTF-8".to_owned());
    text.and_then(str::parse).map(Some).map_err(|reason| Error::invalid(format!("`{name}`: {reason}")))
}

/// The id that the key fixes, which the header may only repeat, or else the header's.
fn owner_id<T: FromStr<Err = String> + PartialEq + Display>(
    headers: &HeaderMap,
    name: &str,
    fixed: Option<T>,
) -> Result<Option<T>> {
    match (fixed, id(headers, name)?) {
        (Some(fixed), Some(sent)) if fixed != sent => Err(Error::new(
            Code::Forbidden,
            format!("this key is for `{name}` {fixed}; leave the header out"),
        )),
        (fixed, sent) => Ok(fixed.or(sent)),
    }
}

pub fn bearer(headers: &HeaderMap) -> Option<&str> {
    let (scheme, key) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(key)
}

/// Identifies the caller. Fails unless they may make this request, and have sent the headers that the route
/// `also_needs`.
async fn identify(parts: &Parts, app: &App, also_needs: &[&str]) -> Result<Identity> {
    identify_with_grant(app.keyring.grant(bearer(&parts.headers)).await?, parts, also_needs)
}

/// [`identify`] for a key that is already looked up.
/// `grant` is `None` on a server without keys.
pub fn identify_with_grant(grant: Option<Grant>, parts: &Parts, also_needs: &[&str]) -> Result<Identity> {
    let headers = &parts.headers;
    let has_key = grant.is_some();
    let hint = if has_key { "" } else { ". Any id will do: try `local`" };
    let Grant { tenant, user, read_only } = grant.unwrap_or_default();
    let path = parts.uri.path();
    if read_only
        && !parts.method.is_safe()
        && !READ_ONLY_ROUTES.contains(&path)
        && !path.starts_with("/tools/")
    {
        return Err(Error::new(Code::Forbidden, "this key is read-only: it can neither write nor summarize"));
    }
    let tenant = owner_id(headers, TENANT, tenant)?.or(id(headers, DEFAULT_ID)?.filter(|_| has_key));
    let user = owner_id(headers, USER, user)?.or(id(headers, DEFAULT_ID)?.filter(|_| has_key));
    let absent =
        also_needs.iter().copied().filter(|name| headers.get(*name).is_none_or(|value| value.is_empty()));
    let of_owner = [tenant.is_none().then_some(TENANT), user.is_none().then_some(USER)];
    let missing: Vec<_> = of_owner.into_iter().flatten().chain(absent).collect();
    match (tenant, user) {
        (Some(tenant), Some(user)) if missing.is_empty() => Ok(Identity {
            owner: Owner::new(tenant, user),
            session: id(headers, SESSION)?,
            run: id(headers, RUN)?,
        }),
        _ => {
            Err(Error::new(Code::IdentityRequired, format!("missing headers: {}{hint}", missing.join(", "))))
        }
    }
}

fn required<T: Clone>(id: &Option<T>) -> Result<T> {
    id.clone().ok_or_else(|| Error::internal("a required header went unchecked"))
}

impl FromRequestParts<Arc<App>> for Identity {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        identify(parts, app, &[]).await
    }
}

impl FromRequestParts<Arc<App>> for AccessScope {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let grant = app.keyring.grant(bearer(&parts.headers)).await?;
        Ok(Self::new(app, identify_with_grant(grant.clone(), parts, &[])?, grant.as_ref()))
    }
}

impl FromRequestParts<Arc<App>> for InSession {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let identity = identify(parts, app, &[SESSION]).await?;
        required(&identity.session).map(|session| Self(identity, session))
    }
}

impl FromRequestParts<Arc<App>> for InRun {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let identity = identify(parts, app, &[SESSION, RUN]).await?;
        let (session, run) = (required(&identity.session)?, required(&identity.run)?);
        Ok(Self(identity, session, run))
    }
}
