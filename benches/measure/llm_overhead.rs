//! The `llm-overhead` benchmark: what recap adds to a model call.

use std::time::{Duration, Instant};

use anyhow::Result;
use futures_util::future::try_join_all;
use reqwest::Method;
use serde_json::{Value, json};

use crate::support::{
    mock_provider::MockProvider,
    server::{Caller, Server, cpu_time, http_client, percentile},
};

/// /summarize with a mock provider that takes 200 ms, beside calling that provider directly
///
/// Each call of /summarize has turns of its own and makes one model call. It stores its turns, its summary
/// and its audit row. The server may make 256 model calls at once.
///
/// First one caller makes 30 calls, and the median times are compared. Then 256 callers make 50 calls each,
/// and the rates are compared. Any error ends the benchmark.
///
/// For the 256 callers it also prints the share of the cores that recap, the mock and the load generator
/// take.
#[derive(clap::Args)]
pub struct Args {
    /// Further flags for the server
    #[arg(long, allow_hyphen_values = true)]
    flag: Vec<String>,
}

const MODEL_TIME: Duration = Duration::from_millis(200);
const CALLERS: usize = 256;
const CALLS_EACH: usize = 50;
const CALLS_ALONE: usize = 30;

/// The turns of one call. No two calls' are alike, so that none is answered from a stored result.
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

pub async fn run(Args { flag: flags }: Args) -> Result<()> {
    let MockProvider { url, process: mock } = MockProvider::start(MODEL_TIME).await?;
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
        let answer = server
            .send(Method::POST, "/summarize", Caller { user: "local", session: &format!("s{caller}") }, body)
            .await?;
        anyhow::ensure!(answer.contains(r#""llm_calls":1"#), "not one model call: {answer}");
        Ok(())
    };

    let (mut bare, _) = load(1, CALLS_ALONE, direct).await?;
    let (mut alone, _) = load(1, CALLS_ALONE, async |_, call| through(CALLERS, call).await).await?;
    let bare = percentile(&mut bare, 0.5);
    let alone = percentile(&mut alone, 0.5);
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
