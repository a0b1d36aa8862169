//! `recap mcp`.

use clap::Args;
use reqwest::Method;
use rmcp::{
    RoleServer, ServiceExt,
    model::{JsonObject, Tool},
    service::RequestContext,
};
use serde_json::Value;

use super::client::{Client, Connection, Needs};
use crate::http::mcp::{Recap, Tools};

#[derive(Args, Debug)]
pub struct Mcp {
    #[command(flatten, next_help_heading = "Service")]
    connection: Connection,
}

pub(super) async fn run(mcp: Mcp) -> anyhow::Result<()> {
    Recap(mcp).serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

impl Mcp {
    /// It lives as long as its agent, so between calls it holds nothing, and a service may come or go.
    async fn ask(&self, tool: &Tool, arguments: JsonObject) -> anyhow::Result<Value> {
        let method = arguments.get("method").and_then(Value::as_str).unwrap_or_default();
        let needs = if tool.name.ends_with("_search") { Needs::of_search(method) } else { Needs::Nothing };
        let (client, _) = Client::connect(self.connection.clone(), needs).await?;
        let answer = client.send(client.request(Method::POST, &["tools", &tool.name]).json(&arguments)).await;
        client.close().await;
        Ok(answer?)
    }
}

impl Tools for Mcp {
    async fn call(
        &self,
        tool: &Tool,
        arguments: JsonObject,
        _: RequestContext<RoleServer>,
    ) -> Result<String, String> {
        let answer = self.ask(tool, arguments).await.map_err(|error| format!("{error:#}"))?;
        let text = answer["text"].as_str().unwrap_or_default().to_owned();
        if answer["is_error"] == true { Err(text) } else { Ok(text) }
    }
}
