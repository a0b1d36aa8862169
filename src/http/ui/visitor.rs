//! Whose data a browser sees. Its key is kept in a cookie that no script and no other site can use.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, header, request::Parts},
    response::{IntoResponse, Redirect},
};
use cookie::{Cookie, CookieBuilder, SameSite};

use crate::{
    app::App,
    error::{Error, Result},
    http::api::{
        access::{self, TENANT, USER},
        body,
    },
    model::{Identity, Owner},
};

const COOKIE: &str = "recap";

pub(super) struct Visitor {
    pub identity: Identity,
    pub has_key: bool,
    pub read_only: bool,
}

impl Visitor {
    /// `form` is the sign-in form as it was sent.
    async fn admit(app: &App, headers: &HeaderMap, form: &[u8]) -> Result<Self> {
        let form: HashMap<_, _> =
            form_urlencoded::parse(form).filter(|(_, value)| !value.trim().is_empty()).collect();
        let grant = app.keyring.grant(access::bearer(headers).or(form.get("key").map(AsRef::as_ref))).await?;
        // Without keys, only a gateway's headers can name another owner.
        let typed = |field| form.get(field).map(|value| value.trim()).filter(|_| grant.is_some());
        let (tenant, user) =
            (chosen(headers, TENANT, typed("tenant"))?, chosen(headers, USER, typed("user"))?);
        let (has_key, grant, local) = (grant.is_some(), grant.unwrap_or_default(), &app.settings.watch);
        let owner = Owner::new(
            grant.tenant.or(tenant).unwrap_or_else(|| local.tenant.clone()),
            grant.user.or(user).unwrap_or_else(|| local.user.clone()),
        );
        Ok(Self {
            identity: Identity { owner, session: None, run: None },
            has_key,
            read_only: grant.read_only,
        })
    }
}

fn chosen<T: FromStr<Err = String>>(
    headers: &HeaderMap,
    name: &str,
    typed: Option<&str>,
) -> Result<Option<T>> {
    let typed = typed.map(str::parse).transpose().map_err(Error::invalid)?;
    Ok(access::id(headers, name)?.or(typed))
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let sent = parts.headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
        let ours = sent.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE);
        let form = ours.map(|cookie| cookie.value().to_owned()).unwrap_or_default();
        Self::admit(app, &parts.headers, form.as_bytes()).await
    }
}

fn cookie(value: String) -> CookieBuilder<'static> {
    Cookie::build((COOKIE, value)).path("/ui").http_only(true).same_site(SameSite::Strict)
}

pub(super) async fn sign_in(
    State(app): State<Arc<App>>,
    headers: HeaderMap,
    request: Request,
) -> Result<impl IntoResponse> {
    let form = body::read(request).await?;
    Visitor::admit(&app, &headers, &form).await?;
    let value =
        form_urlencoded::Serializer::new(String::new()).extend_pairs(form_urlencoded::parse(&form)).finish();
    let is_https = headers.get("x-forwarded-proto").is_some_and(|protocol| protocol == "https");
    Ok(([(header::SET_COOKIE, cookie(value).secure(is_https).to_string())], Redirect::to("/ui")))
}

pub(super) async fn sign_out() -> impl IntoResponse {
    ([(header::SET_COOKIE, cookie(String::new()).removal().to_string())], Redirect::to("/ui"))
}
