//! Checks, commits, files and errors, as command lines and their results show them.

use serde_json::{Value, json};

use crate::support::{TestApp, bash_step, chat, column, edit_step, list, stored_facts, tool_step};

async fn facts_in(app: &TestApp, folder: &str, steps: &[Vec<Value>]) -> Value {
    let turns = [chat(&["Fix the build."]), steps.concat()].concat();
    app.put("/sessions/s1", json!({"turns": turns, "metadata": {"cwd": folder, "project": "shop"}}))
        .await
        .ok();
    stored_facts(app, "s1").await
}

fn pairs(entries: &Value, keys: [&str; 2]) -> Value {
    list(entries).iter().map(|entry| json!(keys.map(|key| &entry[key]))).collect()
}

#[tokio::test]
async fn a_checks_verdict_is_its_exit_code_or_its_runners_total_or_none() {
    let app = TestApp::start().await;
    for (command, output, expected) in [
        ("bun run test 2>&1 | tail", "error: boom\n 12 pass\n 0 fail", json!([["bun run test", true]])),
        ("bun test | tail", " 11 pass\n 1 fail", json!([["bun test", false]])),
        ("pytest | tail", "Error: expected\n== 9 passed, 1 skipped in 0.3s ==", json!([["pytest", true]])),
        ("pytest | tail", "== 1 failed, 8 passed in 0.3s ==", json!([["pytest", false]])),
        ("go test ./... | tail", "ok  \tshop/cart\t0.2s", json!([["go test ./...", true]])),
        ("go test ./... | head -1", "ok  \tshop/cart\t0.2s", json!([["go test ./...", null]])),
        ("go test -v ./... | grep Cart", "--- PASS: TestCart (0.0s)", json!([["go test -v ./...", null]])),
        ("cargo test | tail", "Finished `test` profile target(s) in 1s", json!([["cargo test", null]])),
        ("npm test; echo done", "error: boom\ndone", json!([["npm test", null]])),
        ("npm test || true", "", json!([["npm test", null]])),
        ("set -eo pipefail\nnpm test | tail\necho done", "done", json!([["npm test", true]])),
        ("make lint; make test", "", json!([["make lint", null], ["make test", true]])),
        ("make test && git push", "Exit code 1\nrejected", json!([["make test", null]])),
        ("cd app && npm ci && npm test", "Exit code 1\nno lock file", json!([["npm ci && npm test", false]])),
        ("timeout 5 make test", "Exit code 124", json!([["timeout 5 make test", null]])),
        (
            "xcodebuild -scheme A -quiet test | tail",
            "** TEST FAILED **",
            json!([["xcodebuild -scheme A -quiet test", false]]),
        ),
        ("Invoke-Pester ./tests", "", json!([["Invoke-Pester ./tests", true]])),
        ("npx textlint README.md", "Exit code 1", json!([["npx textlint README.md", false]])),
    ] {
        let facts =
            facts_in(&app, "/w/shop", &[bash_step(command, output, output.starts_with("Exit code"))]).await;
        assert_eq!(pairs(&facts["checks"], ["command", "passed"]), expected, "{command}");
        let has_failed = output.starts_with("Exit code") || expected[0][1] == false;
        assert_eq!(list(&facts["errors"]).len(), usize::from(has_failed), "{command}");
    }
    let one_test = "go test ./cart -run TestTotal";
    let steps = [bash_step("go test ./...", "Exit code 1\nFAIL", true), bash_step(one_test, "ok", false)];
    let checks = facts_in(&app, "/w/shop", &steps).await["checks"].take();
    assert_eq!(pairs(&checks, ["command", "passed"]), json!([["go test ./...", false], [one_test, true]]));
}

#[tokio::test]
async fn a_commit_counts_once_and_only_in_the_sessions_repository() {
    let app = TestApp::start().await;
    let (made, fix) = ("[main 4f2a91c] Fix\n 1 file changed", json!([["4f2a91c", "Fix"]]));
    let cases: [(&[(&str, &str)], Value); 15] = [
        (&[("git commit -q -m Fix && git log --oneline -2", "4f2a91c Fix\n1111111 Older")], fix.clone()),
        (
            &[
                ("git commit -qF - <<'END'\nFix\n\nWhy.\nEND", ""),
                ("git log --oneline", "4f2a91c (HEAD) Fix"),
            ],
            fix.clone(),
        ),
        (&[("git commit -q -m Fix; git log --oneline -1", "nothing to commit\n1111111 Older")], json!([])),
        (&[("rtk git commit -m Fix", made)], fix.clone()),
        (&[("rtk git commit -m Fix", "ok ✓")], json!([["", "Fix"]])),
        (&[("rtk git commit -m Fix", "FAILED: git commit")], json!([])),
        (&[("git commit -m Fxi", "[main 1111111] Fxi"), ("git commit --amend -m Fix", made)], fix.clone()),
        (&[("cd /tmp/x && git init && git commit -m Fix", made)], json!([])),
        (&[("d=$(mktemp -d); git -C $d commit -m Fix", made)], json!([])),
        (&[("mkdir t && cd t && git init", ""), ("git commit -m Fix", made)], json!([])),
        (&[("cd ../other && git commit -m Fix", made)], json!([])),
        (
            &[(
                "(cd /tmp/x; git commit -m Try); git commit -m Fix",
                "[main 1111111] Try\n[main 4f2a91c] Fix",
            )],
            fix.clone(),
        ),
        (&[("git init -q . && git commit -m Fix", made)], fix.clone()),
        (&[("cd /w/shop/cart && git commit -m Fix", made)], fix.clone()),
        (&[("git worktree add -b b /tmp/b", ""), ("git -C /tmp/b commit -m Fix", made)], fix),
    ];
    for (commands, expected) in cases {
        let steps: Vec<_> =
            commands.iter().map(|(command, output)| bash_step(command, output, false)).collect();
        let facts = facts_in(&app, "/w/shop", &steps).await;
        assert_eq!(pairs(&facts["commits"], ["sha", "subject"]), expected, "{commands:?}");
    }
}

#[tokio::test]
async fn each_changed_file_is_listed_once_by_its_relative_path_and_none_is_invented() {
    let app = TestApp::start().await;
    let power_shell = |command: &str| tool_step("PowerShell", json!({"command": command}), "", false);
    let on_windows = [
        edit_step(r"D:\p\src\a.go", false),
        edit_step("/d/p/src/a.go", false),
        edit_step("d:/P/src/../src/a.go", false),
        bash_step("sed -i -e 's/a/b/' -e 'y/c/d/' src/a.go", "", false),
        power_shell("$notes = @'\nit's a -> b.txt\nrm c.txt\n'@\n$notes > docs\\notes.md"),
    ];
    let files = facts_in(&app, r"D:\p", &on_windows).await["files_changed"].take();
    assert_eq!(column(&files, "path"), json!(["src/a.go", "docs/notes.md"]));

    let on_unix = [
        bash_step("sed -E -i '' '1d' x.yml; rm -rf dist; [[ a > b ]] || touch maybe.txt", "", false),
        bash_step("cd web", "", false),
        bash_step("echo a > ./app.js", "", false),
        bash_step("cd web && echo b >> app.js", "", false),
        edit_step("/w/shop/web/app.js", false),
    ];
    let files = facts_in(&app, "/w/shop", &on_unix).await["files_changed"].take();
    assert_eq!(column(&files, "path"), json!(["x.yml", "web/app.js"]));
}

#[tokio::test]
async fn an_errors_text_is_the_line_that_says_what_went_wrong() {
    let app = TestApp::start().await;
    for (output, line) in [
        (
            "$ eslint src\n\nsrc/a.ts\n  3:1  error  Unexpected var  no-var\n",
            "3:1 error Unexpected var no-var",
        ),
        ("> shop@1 lint\n> tsc\nsrc/a.ts(3,1): error TS2304: No x.", "src/a.ts(3,1): error TS2304: No x."),
        ("level=info msg=\"failed files: none\"\na.go:3:1: x is unused\n1 issues:", "a.go:3:1: x is unused"),
        ("error: expected in this test\n(fail) adds up\n 1 fail", "(fail) adds up"),
        (
            &format!("/w/{}run.sh: cannot execute binary file", "folder/".repeat(30)),
            "…/run.sh: cannot execute binary file",
        ),
        ("Checking a\nChecking b\nChecking c", "Exit code 1"),
    ] {
        let facts =
            facts_in(&app, "/w/shop", &[bash_step("npm run lint", &format!("Exit code 1\n{output}"), true)])
                .await;
        assert_eq!(column(&facts["errors"], "text"), json!([line]));
    }
}

#[tokio::test]
async fn the_exit_code_is_read_wherever_an_agent_puts_it() {
    let app = TestApp::start().await;
    for (tool, failed, passed) in [
        (
            "run_shell_command",
            "<untrusted_context>\nOutput: off by one\nExit Code: 2\nProcess Group PGID: 7\n</untrusted_context>",
            "<untrusted_context>\nOutput: (empty)\nProcess Group PGID: 7\n</untrusted_context>",
        ),
        (
            "run_shell_command",
            "Command: make test\nDirectory: (root)\nOutput: off by one\nError: (none)\nExit Code: 2\nSignal: (none)\nProcess Group PGID: 7",
            "Command: make test\nDirectory: (root)\nOutput: (empty)\nError: (none)\nExit Code: 0\nSignal: (none)\nProcess Group PGID: 7",
        ),
        ("bash", "off by one\n<shellId: 3 completed with exit code 2>", "<exited with exit code 0>"),
        ("bash", "off by one\n\nCommand exited with code 2", "Exit code: 0"),
        ("shell", r#"{"output":"off by one","metadata":{"exit_code":2}}"#, r#"{"stdout":"","exit_code":0}"#),
    ] {
        let run = |result| [tool_step(tool, json!({"command": "make test"}), result, false)];
        let facts = facts_in(&app, "/w/shop", &run(failed)).await;
        assert_eq!(
            (&facts["checks"][0]["passed"], &facts["errors"][0]["text"]),
            (&json!(false), &json!("off by one"))
        );
        assert_eq!(facts_in(&app, "/w/shop", &run(passed)).await["checks"][0]["passed"], true, "{passed}");
    }
}
