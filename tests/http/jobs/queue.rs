//! Background jobs: when they run, and what happens when they fail.

use std::time::Duration;

use serde_json::{Value, json};
use wiremock::ResponseTemplate;

use crate::support::{
    Client, Model, Prompt, Protocol, Server, TestApp, chat, column, eventually, list, number,
};

const SOON: &str = "--summarize-after=1ms";

async fn jobs(client: &Client) -> Value {
    client.get("/jobs").await.ok()["jobs"].take()
}

#[tokio::test]
async fn a_job_waits_until_the_session_is_quiet_survives_a_restart_and_is_replaced_by_a_direct_request() {
    let (model, app) = Model::with_app(&["--summarize-after=1h"]).await;
    app.store("s1", &chat(&["One"])).await;
    app.store("s1", &chat(&["One", "Two"])).await;
    let app = app.restart(&model.flags()).await;
    let queued = jobs(&app).await;
    assert_eq!(
        queued,
        json!([{"id": queued[0]["id"], "kind": "summary", "item_id": "s1", "state": "queued", "attempts": 0, "error": null}])
    );
    assert_eq!((&app.get("/status").await.ok()["pending_jobs"], model.requests().len()), (&json!(1), 0));
    app.summarize("s1").await;
    assert_eq!(jobs(&app).await, json!([]));
}

#[tokio::test]
async fn a_session_that_is_never_quiet_is_summarized_after_the_longest_wait() {
    let app = TestApp::with(&["--summarize-after=1h"]).await;
    app.store("s1", &chat(&["One"])).await;
    app.data.sql("UPDATE jobs SET latest_at = latest_at - 7200000").await;
    app.store("s1", &chat(&["One", "Two"])).await;
    app.until_idle().await;
    assert_eq!(app.get("/sessions/s1").await.ok()["status"], "ok");
}

#[tokio::test]
async fn a_killed_processs_job_resumes_when_its_lease_ends() {
    let model = Model::start(Protocol::OpenAi).await;
    model.respond_with(|prompt| {
        prompt.succeed().set_delay(Duration::from_secs(if prompt.ordinal == 0 { 60 } else { 0 }))
    });
    let flags = [model.flags(), vec![SOON]].concat();
    let server = Server::start(&flags).await;
    server.store("s1", &chat(&["One"])).await;
    eventually("the job runs", async || model.requests().pop()).await;
    let server = server.crash_and_restart(&flags).await;
    assert_eq!(column(&jobs(&server).await, "state"), json!(["running"]));
    server.data.sql("UPDATE jobs SET due_at = due_at - 30000").await;
    server.until_idle().await;
    assert_eq!((&server.get("/sessions/s1").await.ok()["status"], model.requests().len()), (&json!("ok"), 2));
}

#[tokio::test]
async fn turns_that_arrive_during_a_job_get_another() {
    let (model, app) = Model::with_app(&[SOON]).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(300)));
    app.store("s1", &chat(&["One"])).await;
    eventually("the job runs", async || model.requests().pop()).await;
    app.store("s1", &chat(&["One", "Two"])).await;
    app.until_idle().await;
    let row = app.get("/sessions/s1/summary").await.ok();
    assert_eq!((&row["status"], &row["topics"][0]["span_end"]), (&json!("ok"), &json!(1)));
}

#[tokio::test]
async fn a_session_deleted_during_its_job_stays_deleted() {
    let (model, app) = Model::with_app(&[SOON]).await;
    model.respond_with(|prompt| {
        prompt
            .say(
                &prompt
                    .good_text()
                    .replace("Model overview", if prompt.ordinal == 0 { "Old" } else { "New" }),
            )
            .set_delay(Duration::from_millis(300))
    });
    app.store("s1", &chat(&["Old words"])).await;
    eventually("the job runs", async || model.requests().pop()).await;
    app.delete("/sessions/s1").await;
    app.store("s1", &chat(&["New words"])).await;
    app.until_idle().await;
    assert_eq!(app.get("/sessions/s1").await.ok()["tldr"], "New.");
}

#[tokio::test]
async fn a_failing_item_backs_off_fails_visibly_holds_up_no_other_and_can_be_retried() {
    let (model, app) = Model::with_app(&[SOON]).await;
    model.respond_with(|prompt| {
        if prompt.user.contains("Poison") { ResponseTemplate::new(400) } else { prompt.succeed() }
    });
    app.store("bad", &chat(&["Poison"])).await;
    app.store("good", &chat(&["Fine"])).await;
    assert_eq!(app.until_idle().await["failed_jobs"], 1);
    let failed = jobs(&app).await;
    assert_eq!(
        (column(&failed, "item_id"), &failed[0]["state"], &failed[0]["attempts"]),
        (json!(["bad"]), &json!("failed"), &json!(3))
    );
    assert_eq!(failed[0]["error"]["upstream"]["kind"], "bad_request");
    assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "status"), json!(["ok", "error"]));

    model.respond_with(Prompt::succeed);
    app.post(&format!("/jobs/{}/retry", failed[0]["id"]), json!({})).await.ok();
    assert_eq!(app.until_idle().await["failed_jobs"], 0);
    assert_eq!(app.get("/sessions/bad").await.ok()["status"], "ok");
}

#[tokio::test]
async fn an_outage_or_a_bad_key_pauses_the_queue_without_using_attempts() {
    for status in [401, 503] {
        let (model, app) = Model::with_app(&[SOON]).await;
        model.fail(status, json!({"error": {"message": "Not now"}}));
        app.store("first", &chat(&["Hello"])).await;
        let paused =
            async || Some(app.get("/status").await.ok()["paused"].take()).filter(|paused| !paused.is_null());
        assert_eq!(eventually("the queue pauses", paused).await["upstream"]["message"], "Not now");
        for n in 0..30 {
            app.store(&format!("s{n}"), &chat(&["Hello"])).await;
        }
        app.put("/sessions/history", json!({"turns": chat(&["Old"]), "engine": "extractive"})).await.ok();
        eventually("extractive work goes on", async || {
            (app.get("/sessions/history").await.ok()["status"] == "ok").then_some(())
        })
        .await;
        let waiting = jobs(&app).await;
        assert!(
            list(&waiting).iter().all(|job| job["attempts"] == 0 && job["state"] != "failed"),
            "{waiting}"
        );
        assert!(
            list(&waiting).iter().filter(|job| job["error"].is_null()).count() > 15,
            "every job was tried: {waiting}"
        );

        model.respond_with(Prompt::succeed);
        app.summarize("s0").await;
        assert_eq!(app.until_idle().await["failed_jobs"], 0);
    }
}

#[tokio::test]
async fn a_spent_budget_pauses_only_its_tenant() {
    let (model, app) = Model::with_app(&[SOON, "--daily-token-budget=4000"]).await;
    app.store("long", &chat(&[&"Far too many words. ".repeat(600)])).await;
    let paused =
        async || Some(app.get("/status").await.ok()["paused"].take()).filter(|paused| !paused.is_null());
    assert_eq!(eventually("the tenant pauses", paused).await["code"], "budget_exceeded");
    let other = app.as_owner("other", "ann");
    other.store("short", &chat(&["Hello"])).await;
    assert_eq!(other.until_idle().await["paused"], Value::Null);
    assert_eq!((&jobs(&app).await[0]["attempts"], model.requests().len()), (&json!(0), 1));
}

#[tokio::test]
async fn one_owners_backlog_does_not_starve_another() {
    let (model, app) = Model::with_app(&["--summarize-after=1h"]).await;
    for n in 0..30 {
        app.store(&format!("s{n}"), &chat(&["Backlog"])).await;
    }
    app.as_owner("acme", "bob").store("s1", &chat(&["Latecomer"])).await;
    model.respond_with(|prompt| prompt.succeed().set_delay(Duration::from_millis(100)));
    app.data.sql("UPDATE jobs SET due_at = id").await;
    app.until_idle().await;
    assert!(model.requests().iter().position(|prompt| prompt.user.contains("Latecomer")).unwrap() < 8);
}

#[tokio::test]
async fn a_change_of_engine_spends_nothing_until_it_is_asked_for() {
    let app = TestApp::with(&[SOON]).await;
    for (id, day) in [("old", "2025-01-01"), ("new", "2026-01-01")] {
        app.store(id, &[json!({"role": "user", "content": "Plan the trip.", "timestamp": day})]).await;
    }
    app.until_idle().await;
    let model = Model::start(Protocol::OpenAi).await;
    let app = app.restart(&[model.flags(), vec![SOON]].concat()).await;
    assert_eq!(app.summarize("old").await["provenance"]["engine"], "extractive");
    let estimate = app.post("/resummarize", json!({"dry_run": true})).await.ok();
    assert!(estimate["sessions"] == 2 && number(&estimate["usage"]["input_tokens"]) > 400, "{estimate}");
    assert_eq!((jobs(&app).await, model.requests().len()), (json!([]), 0));

    assert_eq!(app.post("/resummarize", json!({"since": "2025-06-01"})).await.ok()["sessions"], 1);
    app.until_idle().await;
    assert_eq!(column(&app.get("/sessions").await.ok()["sessions"], "tldr")[0], "Model overview.");
    assert_eq!(
        (&app.post("/resummarize", json!({"dry_run": true})).await.ok()["sessions"], model.requests().len()),
        (&json!(1), 1)
    );
}
