//! `recap mcp`: the MCP server on standard input and output.

use anyhow::Context;
use clap::Args;
use reqwest::Method;
use rmcp::{
    RoleServer, ServiceExt,
    model::{JsonObject, Tool},
    service::RequestContext,
};
use serde_json::{Value, json};

use super::{
    client::{Client, Connection, Needs},
    project::Project,
};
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
    /// Connects, calls a tool and disconnects. This process lives as long as its agent, so between calls it
    /// holds nothing, and a service may come or go.
    async fn connect_and_call(&self, tool: &Tool, arguments: JsonObject) -> anyhow::Result<Value> {
        let method = arguments.get("method").and_then(Value::as_str).unwrap_or_default();
        let needs = if tool.name.ends_with("_search") { Needs::of_search(method) } else { Needs::Nothing };
        let client = Client::connect(self.connection.clone(), needs).await?;
        let answer = call_tool(&client, tool, arguments).await;
        client.close().await;
        answer
    }
}

/// Calls a tool's route. A path in `project` is resolved here, since the service may run in another folder or
/// on another machine.
async fn call_tool(client: &Client, tool: &Tool, mut arguments: JsonObject) -> anyhow::Result<Value> {
    arguments.retain(|_, value| !value.is_null());
    if let Some(typed) = arguments.get("project").and_then(Value::as_str) {
        let project = Project::parse(typed).with_context(|| format!("cannot find the `project` {typed}"))?;
        let (key, value) = project.metadata(client).await?;
        arguments.shift_remove("project");
        if let Value::Object(metadata) = arguments.entry("metadata").or_insert(json!({})) {
            metadata.insert(key.into(), value.into());
        }
    }
    Ok(client.send(client.request(Method::POST, &["tools", &tool.name]).json(&arguments)).await?)
}

impl Tools for Mcp {
    async fn call(
        &self,
        tool: &Tool,
        arguments: JsonObject,
        _: RequestContext<RoleServer>,
    ) -> Result<String, String> {
        let answer = self.connect_and_call(tool, arguments).await.map_err(|error| format!("{error:#}"))?;
        let text = answer["text"].as_str().unwrap_or_default().to_owned();
        if answer["is_error"] == true { Err(text) } else { Ok(text) }
    }
}
