//! A request for each operation in the OpenAPI document.

use reqwest::Method;
use serde_json::Value;

use super::{list, text};

/// One operation of the OpenAPI document, called with the document's own examples.
pub struct OpenApiExample {
    pub method: Method,
    pub path: String,
    pub body: String,
    pub needs_identity: bool,
}

/// Every operation, with the deletes last, so that the other examples find session `s1`.
pub fn openapi_examples(spec: &Value) -> Vec<OpenApiExample> {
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
            examples.push(OpenApiExample {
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
