//! Input that is longer than the model's context.

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::{Model, Prompt, assert_spans_cover, chat, narrative};

fn long_run(steps: usize) -> Vec<Value> {
    let step = |n| json!({"role": "tool", "content": format!("step {n} wrote some rows and found that nothing much had changed since")});
    chat(&["Migrate everything."]).into_iter().chain((1..steps).map(step)).collect()
}

fn turns_read<'a>(prompts: impl IntoIterator<Item = &'a Prompt>) -> Vec<usize> {
    prompts
        .into_iter()
        .filter(|prompt| prompt.user.contains("TRANSCRIPT\n"))
        .flat_map(Prompt::turn_numbers)
        .collect()
}

#[tokio::test]
async fn every_turn_is_read_once_in_order_within_the_context_at_linear_cost() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=4000"]).await;
    let mut costs = Vec::new();
    for count in [600, 2400] {
        let turns = long_run(count);
        app.store("s1", &turns).await;
        let requests = [
            ("/sessions/s1/summary", json!({"force": true})),
            ("/summarize", json!({"turns": turns})),
            ("/trajectory/summarize", json!({"trajectory": {"messages": turns}, "focus": count.to_string()})),
        ];
        for (path, body) in requests {
            model.respond_with(Prompt::succeed);
            app.post(path, body).await.ok();
            let seen = model.requests();
            assert!(turns_read(&seen).into_iter().eq(0..count), "{path}");
            assert!(
                seen.iter().all(|prompt| prompt.tokens() as u64
                    + prompt.body["max_tokens"].as_u64().unwrap()
                    <= 4000)
            );
            assert!(
                path.contains("sessions")
                    || seen[1..].iter().all(|prompt| prompt.user.contains("EARLIER SUMMARY"))
            );
            costs.push(seen.iter().map(Prompt::tokens).sum::<usize>());
        }
        assert_spans_cover(&app.get("/sessions/s1/summary").await.ok()["topics"], count);
    }
    assert!(costs[..3].iter().zip(&costs[3..]).all(|(short, long)| *long < short * 9 / 2), "{costs:?}");
}

#[tokio::test]
async fn a_smaller_window_than_configured_is_found_by_halving_whether_the_server_says_so_or_not() {
    let (model, app) = Model::with_app(&[]).await;
    for silently in [false, true] {
        model.respond_with(move |prompt| match prompt.tokens() {
            ..=4096 => prompt.succeed(),
            _ if silently => {
                let mut body = prompt.answer("A summary of half of it.");
                body["usage"]["prompt_tokens"] = json!(2048);
                ResponseTemplate::new(200).set_body_json(body)
            }
            _ => ResponseTemplate::new(400)
                .set_body_json(json!({"error": {"message": "Too long", "code": "context_length_exceeded"}})),
        });
        let answer = app
            .in_session(&silently.to_string())
            .post("/summarize", json!({"turns": long_run(1000)}))
            .await
            .ok();
        assert_eq!(narrative(&answer["summary"]), "Model summary.");
        let (fitting, refused): (Vec<_>, Vec<_>) =
            model.requests().into_iter().partition(|prompt| prompt.tokens() <= 4096);
        assert!(turns_read(&fitting).into_iter().eq(0..1000));
        assert_eq!(refused.len(), 3);
    }
}

#[tokio::test]
async fn a_server_that_always_overflows_gets_six_attempts() {
    let (model, app) = Model::with_app(&[]).await;
    model.fail(400, json!({"error": {"message": "Too long", "code": "context_length_exceeded"}}));
    let problem = app.post("/summarize", json!({"turns": long_run(1000)})).await.problem(502, "llm_failed");
    assert_eq!((&problem["upstream"]["kind"], model.requests().len()), (&json!("context_exceeded"), 6));
}

fn cut_off(prompt: &Prompt) -> ResponseTemplate {
    let mut body = prompt.answer("The run migrated");
    body["choices"][0]["finish_reason"] = json!("length");
    ResponseTemplate::new(200).set_body_json(body)
}

#[tokio::test]
async fn an_answer_cut_off_by_a_full_context_is_retried_on_half_the_input() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=4000"]).await;
    let has_room = |prompt: &Prompt| prompt.body["max_tokens"].as_u64() > Some(2000);
    model.respond_with(move |prompt| if has_room(prompt) { prompt.succeed() } else { cut_off(prompt) });
    let answer = app.post("/summarize", json!({"turns": long_run(200)})).await.ok();
    assert_eq!(narrative(&answer["summary"]), "Model summary.");
    assert!(turns_read(model.requests().iter().filter(|prompt| has_room(prompt))).into_iter().eq(0..200));

    model.respond_with(cut_off);
    let problem = app.post("/summarize", json!({"turns": long_run(201)})).await.problem(502, "llm_failed");
    assert_eq!((&problem["upstream"]["kind"], model.requests().len()), (&json!("truncated"), 8));
}

#[tokio::test]
async fn a_failure_in_a_later_part_stores_nothing() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=4000"]).await;
    model.respond_with(
        |prompt| if prompt.ordinal < 2 { prompt.succeed() } else { ResponseTemplate::new(401) },
    );
    app.post("/summarize", json!({"turns": long_run(600)})).await.problem(502, "llm_failed");
    app.get("/drill_tree?node_id=rolling_summary:s1/memory").await.problem(404, "not_found");
}

#[tokio::test]
async fn the_model_sees_both_ends_of_an_oversized_turn_and_the_store_keeps_all() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=4000"]).await;
    let huge = format!("Beginning. {} Ending.", "row after row\n".repeat(110_000));
    app.post("/summarize", json!({"turns": chat(&["Before", &huge, "After"])})).await.ok();
    let seen = model.requests();
    assert_eq!(turns_read(&seen), [0, 1, 2]);
    assert!(
        seen.iter().any(|prompt| ["Beginning.", "left out", "Ending."]
            .iter()
            .all(|piece| prompt.user.contains(piece)))
    );
    assert!(seen.iter().all(|prompt| prompt.tokens() < 4000));
    assert!(app.turns_of("s1/memory").await[1]["text"] == huge);
}

#[tokio::test]
async fn an_earlier_summary_longer_than_the_context_is_read_whole() {
    let (model, app) = Model::with_app(&["--llm-context-tokens=2000"]).await;
    let previous: String = (0..600).map(|n| format!("Point {n} stands. ")).collect();
    app.post("/summarize", json!({"previous_summary": previous, "turns": chat(&["Newest"])})).await.ok();
    let read: String = model.requests().iter().map(|prompt| prompt.user.replace('\n', " ")).collect();
    assert!((0..600).all(|n| read.contains(&format!(" {n} "))) && read.contains("Newest"));
}
