//! Claude Code's logs.

use serde_json::{Value, json};

use super::{Answer, Client, Home, Reaction, Upstream, lines, with_field};

/// The ids of the sessions in [`home_with_two_logs`].
pub const FERRY: &str = "3f2a91c0-0000-4000-8000-000000000001";
pub const BUS: &str = "3f2a91c0-1111-4000-8000-000000000002";

/// A model that costs $3 a million tokens in, $0.30 read, $3.75 written and $15 out.
pub const SONNET: &str = "claude-sonnet-4-5";

/// One line of the log of session `s1`.
pub fn claude_line(kind: &str, content: Value) -> Value {
    json!({"type": kind, "sessionId": "s1", "cwd": "/home/ann/ferry", "gitBranch": "main",
        "timestamp": "2026-02-03T10:00:00Z", "message": {"role": kind, "content": content}})
}

/// A log of session `s1` that has only prompts.
pub fn prompt_log(prompts: &[&str]) -> String {
    lines(&prompts.iter().map(|prompt| claude_line("user", json!(prompt))).collect::<Vec<_>>())
}

/// A log in which the agent edits `timetable.rs` and ends with `answer`.
pub fn edit_log(id: &str, folder: &str, days_ago: i64, [request, answer]: [&str; 2]) -> String {
    let edit = json!({"type": "tool_use", "id": "a", "name": "Edit", "input": {"file_path": format!("{folder}/timetable.rs")}});
    let mut log = [
        claude_line("user", json!(request)),
        claude_line("assistant", json!([edit])),
        claude_line("user", json!([{"type": "tool_result", "tool_use_id": "a", "content": "Done."}])),
        claude_line("assistant", json!(answer)),
    ];
    for line in &mut log {
        (line["sessionId"], line["cwd"]) = (json!(id), json!(folder));
        line["timestamp"] = json!(jiff::Timestamp::now().as_second() - days_ago * 86_400);
    }
    lines(&log)
}

/// A request and its answer in a Claude Code log, on that day of March. The answer has two lines, and costs $0.06.
pub fn priced_exchange(session: &str, day: u8, model: &str, [request, answer]: [&str; 2]) -> String {
    let line = |second: u8, kind: &str, message: Value| json!({"type": kind, "sessionId": session, "cwd": "/srv/ferry", "timestamp": format!("2026-03-{day:02}T10:00:0{second}Z"), "message": message});
    let reply = |content: Value, output: u32| {
        let usage = json!({"input_tokens": 1000, "cache_read_input_tokens": 90_000, "cache_creation_input_tokens": 4000, "output_tokens": output});
        json!({"id": format!("msg_{request}"), "role": "assistant", "model": model, "content": [content], "usage": usage})
    };
    lines(&[
        line(0, "user", json!({"role": "user", "content": request})),
        line(1, "assistant", reply(json!({"type": "thinking", "thinking": "Hm."}), 1)),
        line(2, "assistant", reply(json!({"type": "text", "text": answer}), 1000)),
    ])
}

/// A home folder with yesterday's session about a ferry, and last month's about a bus.
pub async fn home_with_two_logs() -> Home {
    let home = Home::new().await;
    let ferry =
        ["Fix the late ferry. Never use npm.", "The ferry is on time now. Shall I open a pull request?"];
    home.folder
        .write(&format!(".claude/projects/ferry/{FERRY}.jsonl"), edit_log(FERRY, "/srv/the ferry", 1, ferry));
    let bus = ["Add a night bus.", "I added the night bus."];
    home.folder.write(&format!(".claude/projects/bus/{BUS}.jsonl"), edit_log(BUS, "/srv/bus", 30, bus));
    home
}

/// One Claude Code conversation, as its requests and its log have it.
pub struct ClaudeConversation {
    pub session: String,
    pub subagent: Option<&'static str>,
    pub messages: Vec<Value>,
    pub log: Vec<Value>,
}

impl ClaudeConversation {
    pub fn new(session: &str) -> Self {
        Self { session: session.into(), subagent: None, messages: Vec::new(), log: Vec::new() }
    }

    fn write_line(&mut self, kind: &str, content: Value) {
        let line = with_field(claude_line(kind, content), "sessionId", json!(self.session));
        let mut line = with_field(line, "timestamp", json!(1_770_000_000 + self.log.len()));
        if let Some(agent) = self.subagent {
            (line["isSidechain"], line["agentId"]) = (json!(true), json!(agent));
        }
        self.log.push(line);
    }

    /// Adds the user's message. The request has the harness's reminder, and the log has not.
    pub fn ask(&mut self, words: &str) {
        let reminder = format!("<system-reminder>Reminder {}</system-reminder>", self.messages.len());
        let blocks = [&reminder, words].map(|text| json!({"type": "text", "text": text}));
        self.messages.push(json!({"role": "user", "content": blocks}));
        self.write_line("user", json!(words));
    }

    /// Adds the model's answer and its calls' results, and gives the request that it answers.
    pub fn answer(&mut self, said: &Answer) -> Value {
        let request = json!({"messages": self.messages, "system": "Help.", "tools": [{"name": "Read"}]});
        let calls = said
            .calls
            .iter()
            .map(|(id, name, input)| json!({"type": "tool_use", "id": id, "name": name, "input": input}));
        let blocks: Vec<_> = [json!({"type": "text", "text": said.text})].into_iter().chain(calls).collect();
        self.messages.push(json!({"role": "assistant", "content": blocks}));
        self.write_line("assistant", json!(blocks));
        let result = |(id, ..): &(String, _, _)| json!({"type": "tool_result", "tool_use_id": id, "content": format!("Read {id}.")});
        let results: Vec<_> = said.calls.iter().map(result).collect();
        self.messages.extend((!results.is_empty()).then(|| json!({"role": "user", "content": results})));
        results.into_iter().for_each(|result| self.write_line("user", json!([result])));
        request
    }

    pub fn client(&self, app: &Client) -> Client {
        let client = app.without("X-Session-Id").with("x-claude-code-session-id", &self.session);
        self.subagent.iter().fold(client, |client, agent| client.with("x-claude-code-agent-id", agent))
    }

    pub async fn send(&self, (upstream, app): (&Upstream, &Client), request: Value, said: Answer) {
        upstream.respond_with(move |_| Reaction::Say(said.clone()));
        self.client(app).post("/v1/messages", request).await.ok();
    }
}
