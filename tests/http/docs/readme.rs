//! The README's examples.

use crate::support::TestApp;

#[tokio::test]
async fn the_readmes_curl_calls_work_as_printed() {
    let app = TestApp::start().await;
    let blocks = include_str!("../../../README.md")
        .split("```sh\n")
        .skip(1)
        .map(|rest| rest.split("```").next().unwrap());
    let script = blocks
        .filter(|block| block.contains("curl "))
        .collect::<String>()
        .replace("http://127.0.0.1:8080", &app.url);
    let strict =
        format!("set -e; curl() {{ command curl -sS --noproxy '*' --fail-with-body \"$@\"; }}\n{script}");
    let mut shell = tokio::process::Command::new("sh");
    let output = shell.args(["-c", &strict]).current_dir(env!("CARGO_MANIFEST_DIR")).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success(), "{printed}{}", String::from_utf8_lossy(&output.stderr));
    for shown in [
        "\"stage1_hits\":[{",
        "\"children\":[{",
        "the connection pool now defaults to 2",
        "\"covered_steps\":5",
    ] {
        assert!(printed.contains(shown), "{shown} is not in {printed}");
    }
}
