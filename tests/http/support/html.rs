//! Reading the dashboard's pages.

use dom_query::Document;

use super::Client;

pub async fn page(client: &Client, path: &str) -> Document {
    let reply = client.get(path).await;
    assert_eq!(reply.status, 200, "{path}: {}", reply.text);
    Document::from(reply.text)
}

pub fn texts(page: &Document, selector: &str) -> Vec<String> {
    page.select(selector)
        .iter()
        .map(|found| found.text().split_whitespace().collect::<Vec<_>>().join(" "))
        .collect()
}

pub fn link(page: &Document, selector: &str) -> String {
    page.select(selector)
        .attr("href")
        .unwrap_or_else(|| panic!("no {selector} in {}", page.html()))
        .to_string()
}
