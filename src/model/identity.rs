//! The caller's identity, the owners of data, and the ids of tenants, users, sessions, runs and items.

use std::{fmt, str::FromStr, sync::Arc};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::model::Digest;

const MAX_ID_LENGTH: usize = 256;

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, max_chars $max_chars:expr, without $reserved:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, ToSchema)]
        #[serde(try_from = "String")]
        #[schema(value_type = String)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl FromStr for $name {
            type Err = String;
            fn from_str(text: &str) -> Result<Self, String> {
                validate_id(text, $max_chars, $reserved).map(|()| Self(text.into()))
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;
            fn try_from(text: String) -> Result<Self, String> {
                text.parse()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

id!(TenantId, max_chars MAX_ID_LENGTH, without "");
id!(UserId, max_chars MAX_ID_LENGTH, without "");
id!(
    /// 1-256 printable characters, without `/` or `~`.
    SessionId, max_chars MAX_ID_LENGTH, without "/~"
);
id!(RunId, max_chars MAX_ID_LENGTH, without "/~");
id!(
    /// A session's id, `{session}/memory` or `{session}/runs/{run}`.
    ItemId, max_chars 3 * MAX_ID_LENGTH, without "~"
);

fn validate_id(id: &str, max_chars: usize, reserved: &str) -> Result<(), String> {
    if id.is_empty() || id.chars().count() > max_chars || id.contains(char::is_control) {
        return Err(format!("an id is 1-{max_chars} printable characters"));
    }
    match reserved.chars().find(|c| id.contains(*c)) {
        Some(c) => Err(format!("this id may not contain `{c}`")),
        None => Ok(()),
    }
}

impl SessionId {
    /// `id` itself if the API takes it, or else a sanitized form of it that no other id leads to.
    pub fn sanitized(id: &str) -> Self {
        // A URL cannot carry `.` or `..` as a name.
        id.parse().ok().filter(|_| !matches!(id, "." | "..")).unwrap_or_else(|| {
            let plain = crate::text::head(id, 200).replace(|c: char| c.is_control() || "/~".contains(c), "-");
            let digest = Digest::default().text(id).hex();
            format!("{plain}-{}", &digest[..12]).parse().expect("short, printable and without reserved signs")
        })
    }

    /// The item that holds the session's own turns.
    pub fn item(&self) -> ItemId {
        ItemId(self.0.clone())
    }

    pub fn memory_item(&self) -> ItemId {
        ItemId(format!("{self}/memory").into())
    }

    pub fn run_item(&self, run: &RunId) -> ItemId {
        ItemId(format!("{self}/runs/{run}").into())
    }
}

impl ItemId {
    /// The session whose deletion takes this item with it.
    pub fn session(&self) -> SessionId {
        SessionId(self.0.split('/').next().unwrap_or_default().into())
    }
}

/// A tenant and a user. An owner sees its own data and nothing else.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Owner {
    tenant: TenantId,
    user: UserId,
    key: Arc<str>,
}

impl Owner {
    pub fn new(tenant: TenantId, user: UserId) -> Self {
        let key = Digest::default().text(tenant.as_str()).text(user.as_str()).hex().into();
        Self { tenant, user, key }
    }

    pub fn tenant(&self) -> &TenantId {
        &self.tenant
    }

    pub fn user(&self) -> &UserId {
        &self.user
    }

    /// The key that names the owner's rows and index folder. It is stored, so its recipe never changes.
    pub fn key(&self) -> &str {
        &self.key
    }
}

/// Whose data a list, an overview or a search covers.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Owners {
    One(Owner),
    AllOf(TenantId),
}

impl Owners {
    pub fn tenant(&self) -> &TenantId {
        match self {
            Self::One(owner) => owner.tenant(),
            Self::AllOf(tenant) => tenant,
        }
    }

    pub fn include(&self, owner: &Owner) -> bool {
        match self {
            Self::One(one) => one == owner,
            Self::AllOf(tenant) => tenant == owner.tenant(),
        }
    }

    /// The name of their index folder.
    pub fn key(&self) -> String {
        match self {
            Self::One(owner) => owner.key().to_owned(),
            Self::AllOf(tenant) => format!("tenant-{}", Digest::default().text(tenant.as_str()).hex()),
        }
    }

    /// The user id that labels `member`'s results in a tenant-wide view; `None` for a single owner.
    pub fn label(&self, member: &Owner) -> Option<UserId> {
        matches!(self, Self::AllOf(_)).then(|| member.user.clone())
    }
}

impl From<&Owner> for Owners {
    fn from(owner: &Owner) -> Self {
        Self::One(owner.clone())
    }
}

/// The caller of one request. No model can be called without one.
#[derive(Clone, Debug)]
pub struct Identity {
    pub owner: Owner,
    pub session: Option<SessionId>,
    pub run: Option<RunId>,
}

impl Identity {
    /// Labels the work with `session`, unless the caller has named one.
    pub fn or_in(self, session: SessionId) -> Self {
        Self { session: self.session.or(Some(session)), ..self }
    }

    /// The identity for background work on `item`.
    pub fn working_on(owner: Owner, item: &ItemId) -> Self {
        Self { owner, session: Some(item.session()), run: None }
    }
}
