//! Signing in to the dashboard, and whose data a browser sees. Its cookie is a token for a sign-in, which no
//! script can read.

use std::{collections::HashMap, str::FromStr, sync::Arc};

use axum::{
    extract::{FromRequestParts, Request, State},
    http::{HeaderMap, Uri, header, request::Parts},
    response::{IntoResponse, Redirect},
};
use cookie::{Cookie, CookieBuilder, SameSite};

use super::address::Address;
use crate::{
    app::App,
    auth::SIGN_IN_TTL,
    error::{Code, Error, Result},
    http::api::{
        access::{self, AccessScope, TENANT, USER},
        body,
    },
    llm::Outage,
    model::{Identity, ItemId, Owner, Owners, UserId},
};

const COOKIE: &str = "recap";

/// The person who is looking at a page, with what they may see and the page's address.
pub(super) struct Visitor {
    /// The owner that the address names, or else the visitor.
    pub identity: Identity,
    /// Whose data the lists cover.
    pub owners: Owners,
    /// The same, unless a user is picked from all of them. Themes are found among these.
    pub widest_owners: Owners,
    pub has_tenant: bool,
    pub has_key: bool,
    pub read_only: bool,
    pub address: Address,
    pub outages: Vec<Outage>,
    /// The user that an address without `user` means, whoever opens it.
    implied_user: Option<UserId>,
    starts_with_all_users: bool,
}

impl Visitor {
    pub fn sees_all_users(&self) -> bool {
        matches!(self.owners, Owners::AllOf(_))
    }

    /// The address of the list or the overview that the visitor is at, or has come from. A session's page has it in
    /// `from`, since its own `user` is the session's owner.
    fn origin(&self) -> Address {
        match self.address.path.as_str() {
            "/ui/session" if self.starts_with_all_users || !self.address.get("from").is_empty() => {
                Address::parse("/ui", self.address.get("from"))
            }
            "/ui/session" => Address::new("/ui").with("user", self.address.get("user")),
            _ => self.address.clone(),
        }
    }

    /// The link to a page of the menu, under the present filters and query.
    pub fn menu(&self, path: &str) -> Address {
        self.origin().without("scope whole").at(path)
    }

    pub fn may_write(&self) -> Result<()> {
        if self.read_only { Err(Error::new(Code::Forbidden, "this key is read-only")) } else { Ok(()) }
    }

    /// What the search box shows.
    pub fn query(&self) -> String {
        self.origin().get("q").into()
    }

    /// The parameters that the search box keeps.
    pub fn search(&self) -> Address {
        if self.address.path == "/ui" { self.address.without("q") } else { self.menu("/ui").without("q") }
    }

    /// The link to an item's page. `user` is the present owner's by default.
    pub fn item(&self, user: Option<&UserId>, id: &ItemId) -> Address {
        let user = Some(user.unwrap_or(self.identity.owner.user()));
        let named = user.filter(|_| user != self.implied_user.as_ref()).map_or("", UserId::as_str);
        Address::new("/ui/session")
            .with("id", id)
            .with("user", named)
            .with("from", self.origin().without("scope whole").query())
    }
}

fn parse_id<T: FromStr<Err = String>>(field: &str, text: &str) -> Result<Option<T>> {
    let id = (!text.is_empty()).then(|| text.parse()).transpose();
    id.map_err(|reason| Error::invalid(format!("`{field}`: {reason}")))
}

pub(super) fn token(headers: &HeaderMap) -> Option<String> {
    let sent = headers.get_all(header::COOKIE).iter().filter_map(|value| value.to_str().ok());
    let ours = sent.flat_map(Cookie::split_parse).flatten().find(|cookie| cookie.name() == COOKIE);
    ours.map(|cookie| cookie.value().to_owned())
}

impl FromRequestParts<Arc<App>> for Visitor {
    type Rejection = Error;

    async fn from_request_parts(Parts { headers, uri, .. }: &mut Parts, app: &Arc<App>) -> Result<Self> {
        let signed_in = match token(headers).filter(|_| access::bearer(headers).is_none()) {
            Some(token) => app.keyring.signed_in(&token).await?,
            None => None,
        };
        let (grant, tenant, user) = match signed_in {
            Some((grant, sign_in)) => (Some(grant), sign_in.tenant, sign_in.user),
            None => (app.keyring.grant(access::bearer(headers)).await?, None, None),
        };
        let fixed = grant.clone().unwrap_or_default();
        let local = &app.settings.watch;
        let tenant = fixed.tenant.or(access::id(headers, TENANT)?).or(tenant).unwrap_or(local.tenant.clone());
        let user = fixed.user.or(access::id(headers, USER)?).or(user);
        let names_no_user = grant.is_some() && user.is_none();
        let own = user.unwrap_or(local.user.clone());

        let address = Address::of(uri);
        let named: Option<UserId> = parse_id("user", address.get("user"))?;
        let owner = Owner::new(tenant, named.clone().unwrap_or(own.clone()));
        let access_scope =
            AccessScope::new(app, Identity { owner, session: None, run: None }, grant.as_ref());
        if !access_scope.has_tenant && *access_scope.identity.owner.user() != own {
            return Err(Error::new(Code::Forbidden, "this link leads to another user's data"));
        }
        let starts_with_all_users = names_no_user && access_scope.has_tenant;
        let wants_all = address.get("all_users") == "true" || starts_with_all_users;
        let owners = access_scope.owners(Some(wants_all && named.is_none()))?;
        Ok(Self {
            widest_owners: access_scope.owners(Some(wants_all))?,
            identity: access_scope.identity,
            has_tenant: access_scope.has_tenant,
            has_key: grant.is_some(),
            read_only: fixed.read_only,
            address,
            outages: app.outages.visible_to(&owners),
            owners,
            starts_with_all_users,
            implied_user: grant.is_none().then_some(own),
        })
    }
}

/// The sign-in cookie. It is `Lax`, so that a link from another site finds the visitor signed in. Such a
/// site's forms do not.
fn cookie(value: String) -> CookieBuilder<'static> {
    Cookie::build((COOKIE, value)).path("/ui").http_only(true).same_site(SameSite::Lax)
}

pub(super) async fn sign_in(
    State(app): State<Arc<App>>,
    (headers, uri): (HeaderMap, Uri),
    request: Request,
) -> Result<impl IntoResponse> {
    let form = body::read(request).await?;
    let form: HashMap<_, _> = form_urlencoded::parse(&form).collect();
    let field = |name| form.get(name).map_or("", |value| value.trim());
    let (tenant, user) = (parse_id("tenant", field("tenant"))?, parse_id("user", field("user"))?);
    let token = app.keyring.sign_in(field("key"), tenant, user).await?;
    let is_https = headers.get("x-forwarded-proto").is_some_and(|protocol| protocol == "https");
    let cookie = cookie(token).secure(is_https).max_age(SIGN_IN_TTL.try_into().map_err(Error::internal)?);
    Ok(([(header::SET_COOKIE, cookie.to_string())], Redirect::to(&Address::of(&uri).to_string())))
}

pub(super) async fn sign_out(State(app): State<Arc<App>>, headers: HeaderMap) -> Result<impl IntoResponse> {
    if let Some(token) = token(&headers) {
        app.keyring.sign_out(&token).await?;
    }
    Ok(([(header::SET_COOKIE, cookie(String::new()).removal().to_string())], Redirect::to("/ui")))
}
