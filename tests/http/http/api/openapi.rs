//! The OpenAPI document, its examples and its page.

use serde_json::Value;

use crate::support::{OpenApiExample, TestApp, chat, openapi_examples};

#[tokio::test]
async fn the_served_document_equals_the_committed_one() {
    let served = TestApp::start().await.get("/openapi.json").await.ok();
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/openapi/openapi.json");
    if std::env::var_os("RECAP_UPDATE_OPENAPI").is_some() {
        std::fs::write(path, format!("{served:#}\n")).unwrap();
    }
    let committed: Value = serde_json::from_str(&std::fs::read_to_string(path).unwrap()).unwrap();
    assert!(served == committed, "run `RECAP_UPDATE_OPENAPI=1 cargo test openapi` and commit the result");
    for reference in served.to_string().split("\"$ref\":\"#").skip(1) {
        let pointer = reference.split('"').next().unwrap();
        assert!(served.pointer(pointer).is_some(), "{pointer} is not defined");
    }
}

#[tokio::test]
async fn every_example_in_the_document_succeeds() {
    let app = TestApp::with(&["--summarize-after=1h"]).await;
    app.store("s1", &chat(&["Hello", "Hi"])).await;
    let mut examples = openapi_examples(&app.get("/openapi.json").await.ok());
    examples.sort_by_key(|example| (!example.path.starts_with("/jobs"), example.path.starts_with("/users")));
    for OpenApiExample { method, path, body, .. } in examples {
        let reply = app.send(method.clone(), &path, body).await;
        assert!(matches!(reply.status, 200 | 204), "{method} {path}: {}", reply.text);
    }
}

#[tokio::test]
async fn the_docs_page_loads_nothing_from_elsewhere() {
    let app = TestApp::start().await;
    let page = app.get("/docs").await.text;
    assert!(page.contains("swagger-ui-bundle.js") && !page.contains("http"), "{page}");
    assert_eq!(app.get("/docs/swagger-ui-bundle.js").await.status, 200);
    let settings = app.get("/docs/swagger-initializer.js").await.text;
    assert!(
        settings.contains(r#""validatorUrl": "none""#) && settings.contains("/openapi.json"),
        "{settings}"
    );
}
