//! A mock of OpenAI's chat API, which answers after a set time.

use std::{convert::Infallible, process::Stdio, time::Duration};

use anyhow::{Context, Result};
use axum::{
    Json,
    body::{Body, Bytes},
    response::IntoResponse,
    routing::post,
    serve::ListenerExt,
};
use futures_util::{StreamExt, stream};
use serde_json::json;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

/// How many events of a streamed answer have text, two words each.
pub const EVENTS: u32 = 50;

/// A provider in a process of its own, so that its CPU time can be told apart.
pub struct MockProvider {
    pub url: String,
    pub process: Child,
}

impl MockProvider {
    pub async fn start(model_time: Duration) -> Result<Self> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(["mock-provider", &model_time.as_millis().to_string()]);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let url = BufReader::new(process.stdout.take().context("no pipe")?).lines().next_line().await?;
        Ok(Self { url: url.context("no mock")?, process })
    }
}

pub async fn serve(model_time: Duration) -> Result<()> {
    let answer = async move |body: Bytes| {
        if body.starts_with(br#"{"model":"mock","stream":true"#) {
            return mock_stream(model_time).into_response();
        }
        tokio::time::sleep(model_time).await;
        let text = "The user wants the booking moved to a morning flight. The assistant found one and waits for a yes.";
        let usage = json!({"prompt_tokens": body.len() / 4, "completion_tokens": 22});
        Json(json!({"choices": [{"message": {"content": text}, "finish_reason": "stop"}], "usage": usage}))
            .into_response()
    };
    let socket = tokio::net::TcpSocket::new_v4()?;
    socket.bind("127.0.0.1:0".parse()?)?;
    let listener = socket.listen(1024)?;
    println!("http://{}/v1", listener.local_addr()?);
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    Ok(axum::serve(listener, axum::Router::new().route("/v1/chat/completions", post(answer))).await?)
}

/// A streamed answer, whose first event comes at once and whose last comes after `time`.
fn mock_stream(time: Duration) -> impl IntoResponse {
    let started = tokio::time::Instant::now();
    let events = stream::iter(0..=EVENTS).then(move |at| async move {
        if at > 0 && !time.is_zero() {
            tokio::time::sleep_until(started + time * at / EVENTS).await;
        }
        let chunk = |delta, end| json!({"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta, "finish_reason": end}]});
        Ok::<_, Infallible>(match at {
            EVENTS => format!("data: {}\n\ndata: [DONE]\n\n", chunk(json!({}), Some("stop"))),
            _ => format!("data: {}\n\n", chunk(json!({"content": "two words "}), None)),
        })
    });
    ([("content-type", "text/event-stream")], Body::from_stream(events))
}
