//! What recap adds to a model call.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use axum::{Json, body::Bytes, response::IntoResponse, routing::post, serve::ListenerExt};
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Child,
};

use crate::server::{Server, cpu_time, http_client, percentile};

const MODEL_TIME: Duration = Duration::from_millis(200);
const CALLERS: usize = 256;
const CALLS_EACH: usize = 50;
const CALLS_ALONE: usize = 30;

/// A provider in a process of its own, so that its CPU time can be told apart.
pub struct Mock {
    pub url: String,
    pub process: Child,
}

impl Mock {
    pub async fn start(model_time: Duration) -> Result<Self> {
        let mut command = tokio::process::Command::new(std::env::current_exe()?);
        command.args(["mock-provider", &model_time.as_millis().to_string()]);
        let mut process = command.stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let url = BufReader::new(process.stdout.take().context("no pipe")?).lines().next_line().await?;
        Ok(Self { url: url.context("no mock")?, process })
    }
}

pub async fn mock_provider(model_time: Duration) -> Result<()> {
    let answer = async move |body: Bytes| {
        if body.starts_with(br#"{"model":"mock","stream":true"#) {
            return crate::proxy::mock_stream(model_time).into_response();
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

/// No two alike, so that none is answered from a stored result.
fn turns(caller: usize, call: usize) -> Value {
    json!([
        {"role": "user", "content": format!("Please move booking BK{caller:03}X{call:03} to a morning flight on 12 May, and keep my aisle seat if you can.")},
        {"role": "assistant", "content": "I'll look up the booking and the morning flights for that day."},
        {"role": "tool", "content": r#"{"flights": [{"number": "TP533", "departs": "08:15", "price": 212}, {"number": "TP537", "departs": "10:40", "price": 248}]}"#},
        {"role": "assistant", "content": "TP533 leaves at 08:15 and has an aisle seat free. The change costs $212. Shall I go ahead?"},
    ])
}

/// The latency of every call, and the time that all took. Any error ends the benchmark.
async fn load(
    callers: usize,
    calls: usize,
    call: impl AsyncFn(usize, usize) -> Result<()>,
) -> Result<(Vec<Duration>, Duration)> {
    let started = Instant::now();
    let caller = async |caller| {
        let mut times = Vec::new();
        for nth in 0..calls {
            let sent = Instant::now();
            call(caller, nth).await?;
            times.push(sent.elapsed());
        }
        anyhow::Ok(times)
    };
    Ok((try_join_all((0..callers).map(caller)).await?.concat(), started.elapsed()))
}

pub async fn run(flags: &[String]) -> Result<()> {
    let Mock { url, process: mock } = Mock::start(MODEL_TIME).await?;
    let settings = ["--llm-model=mock", "--llm-url", &url, "--llm-concurrency=256"];
    let server =
        Server::start(&settings.into_iter().chain(flags.iter().map(String::as_str)).collect::<Vec<_>>())
            .await?;

    let http = http_client()?;
    let direct = async |caller, call| {
        let body = json!({"model": "mock", "messages": turns(caller, call)});
        http.post(format!("{url}/chat/completions"))
            .json(&body)
            .send()
            .await?
            .error_for_status()?
            .text()
            .await?;
        Ok(())
    };
    let through = async |caller: usize, call| {
        let body = json!({"turns": turns(caller, call)}).to_string();
        let answer = server.send(Method::POST, "/summarize", ("local", &format!("s{caller}")), body).await?;
        anyhow::ensure!(answer.contains(r#""llm_calls":1"#), "not one model call: {answer}");
        Ok(())
    };

    let (mut bare, _) = load(1, CALLS_ALONE, direct).await?;
    let (mut alone, _) = load(1, CALLS_ALONE, async |_, call| through(CALLERS, call).await).await?;
    let (bare, alone) = (percentile(&mut bare, 0.5), percentile(&mut alone, 0.5));
    println!(
        "alone, median: direct {bare:.1?}, recap {alone:.1?}, {:+.1}%",
        (alone.div_duration_f64(bare) - 1.0) * 100.0
    );

    let (_, bare) = load(CALLERS, CALLS_EACH, direct).await?;
    let pids = [server.process.id(), mock.id(), Some(std::process::id())].map(Option::unwrap_or_default);
    let before = pids.iter().map(|pid| cpu_time(*pid)).collect::<Result<Vec<_>>>()?;
    let (_, loaded) = load(CALLERS, CALLS_EACH, through).await?;
    let rate = |time: Duration| (CALLERS * CALLS_EACH) as f64 / time.as_secs_f64();
    let ratio = bare.div_duration_f64(loaded) * 100.0;
    println!(
        "{CALLERS} callers: direct {:.0}/s, recap {:.0}/s, {ratio:.1}%, no error",
        rate(bare),
        rate(loaded)
    );
    let cores = std::thread::available_parallelism()?.get();
    for ((name, pid), before) in ["recap", "mock", "load generator"].into_iter().zip(pids).zip(before) {
        println!(
            "  {name}: {:.1}% of {cores} cores",
            (cpu_time(pid)? - before).div_duration_f64(loaded) * 100.0 / cores as f64
        );
    }
    Ok(())
}
