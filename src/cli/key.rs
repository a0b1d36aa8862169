//! `recap key`: creating, listing and revoking API keys. It works on the database, whether or not a server
//! runs.

use anyhow::{bail, ensure};
use clap::{Args, Subcommand};

use crate::{
    auth,
    config::StoreSettings,
    model::{TenantId, UserId},
    store::{Grant, KeyEntry, Store},
};

#[derive(Args, Debug)]
pub struct Key {
    #[command(subcommand)]
    action: Action,

    #[command(flatten)]
    store: StoreSettings,
}

#[derive(Subcommand, Debug)]
enum Action {
    /// Create a key and print it once. From then on, the service requires keys
    Create {
        /// The tenant that the key acts for
        #[arg(long, required_unless_present = "all_tenants")]
        tenant: Option<TenantId>,

        /// The user that the key acts for [default: any user, named by the X-User-Id header]
        #[arg(long)]
        user: Option<UserId>,

        /// Let the key act for any tenant and user, named by the X-Tenant-Id and X-User-Id headers
        #[arg(long, conflicts_with_all = ["tenant", "user"])]
        all_tenants: bool,

        /// Let the key search and read, but not write or summarize
        #[arg(long)]
        read_only: bool,
    },
    /// Show each key's id and what it allows
    List,
    /// Revoke a key. The service refuses it within a second
    Revoke {
        /// The key's id, from `recap key list`
        id: String,
    },
}

pub(super) async fn run(Key { action, store: settings }: Key) -> anyhow::Result<()> {
    if !matches!(action, Action::Create { .. })
        && let Some(file) = settings.missing_file()?
    {
        bail!(
            "there is no database at {}, and none was created; give the server's --data-dir or --database-url",
            file.display()
        );
    }
    let store = Store::open(&settings).await?;
    match action {
        Action::Create { tenant, user, read_only, .. } => {
            let auth::CreatedKey { id, key } =
                auth::create(&store, &Grant { tenant, user, read_only }).await?;
            eprintln!("Key {id} is in {}. It is not shown again.", settings.database_name()?);
            println!("{key}");
        }
        Action::List => {
            eprintln!("The keys in {}:", settings.database_name()?);
            println!("{:8}  {:7}  {:10}  {:10}  TENANT / USER", "ID", "STATE", "ACCESS", "CREATED");
            for KeyEntry { id, grant, created_at, revoked_at } in store.keys().await? {
                let state = if revoked_at.is_some() { "revoked" } else { "active" };
                let access = if grant.read_only { "read-only" } else { "read-write" };
                let tenant = grant.tenant.as_ref().map_or("(any)", TenantId::as_str);
                let user = grant.user.as_ref().map_or("(any)", UserId::as_str);
                println!("{id}  {state:7}  {access:10}  {}  {tenant} / {user}", created_at.date());
            }
        }
        Action::Revoke { id } => {
            let location = settings.database_name()?;
            ensure!(
                store.revoke_key(id).await?,
                "{location} has no key with that id; `recap key list` shows the ids"
            );
        }
    }
    store.close().await;
    Ok(())
}
