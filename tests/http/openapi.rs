use reqwest::Method;
use serde_json::Value;

use crate::support::{TestApp, chat, list, text};

/// One operation of the OpenAPI document, called with the document's own examples.
pub struct Example {
    pub method: Method,
    pub path: String,
    pub body: String,
    pub needs_identity: bool,
}

/// Deletes come last, so that the other examples find session `s1`.
pub fn examples(spec: &Value) -> Vec<Example> {
    let mut examples = Vec::new();
    for (path, operations) in spec["paths"].as_object().unwrap() {
        for (method, operation) in operations.as_object().unwrap() {
            let parameters = list(&operation["parameters"]);
            let mut query = form_urlencoded::Serializer::new(String::new());
            for parameter in parameters
                .iter()
                .filter(|parameter| parameter["in"] == "query" && parameter["required"] == true)
            {
                query.append_pair(
                    text(&parameter["name"]),
                    parameter["example"].to_string().trim_matches('"'),
                );
            }
            let id = parameters
                .iter()
                .find(|parameter| parameter["in"] == "path")
                .map_or("", |id| text(&id["example"]));
            let schema = operation["requestBody"]["content"]["application/json"]["schema"].to_string();
            let name = schema.split("#/components/schemas/").nth(1).and_then(|rest| rest.split('"').next());
            let body = name.map(|name| &spec["components"]["schemas"][name]["example"]);
            assert!(body.is_none_or(Value::is_object), "{method} {path} has no example");
            examples.push(Example {
                method: method.to_uppercase().parse().unwrap(),
                path: format!("{}?{}", path.replace("{id}", id).replace("{name}", id), query.finish()),
                body: body.map(Value::to_string).unwrap_or_default(),
                needs_identity: parameters.iter().any(|parameter| parameter["name"] == "X-Tenant-Id"),
            });
        }
    }
    examples.sort_by_key(|example| example.method == Method::DELETE);
    examples
}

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
    let mut examples = examples(&app.get("/openapi.json").await.ok());
    examples.sort_by_key(|example| (!example.path.starts_with("/jobs"), example.path.starts_with("/users")));
    for Example { method, path, body, .. } in examples {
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
