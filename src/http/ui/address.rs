//! Building the dashboard's links: a page's URL, and the URLs that differ a little from it.

use std::fmt;

use axum::http::Uri;

/// A URL's path and query parameters.
#[derive(Clone)]
pub(super) struct Address {
    pub path: String,
    /// The query parameters. None has an empty value, which is what a form sends for a field left blank.
    pub pairs: Vec<(String, String)>,
}

impl Address {
    pub fn of(uri: &Uri) -> Self {
        Self::parse(uri.path(), uri.query().unwrap_or_default())
    }

    pub fn parse(path: &str, query: &str) -> Self {
        let pairs = form_urlencoded::parse(query.as_bytes()).into_owned();
        Self { path: path.into(), pairs: pairs.filter(|(_, value)| !value.is_empty()).collect() }
    }

    pub fn new(path: &str) -> Self {
        Self { path: path.into(), pairs: Vec::new() }
    }

    /// The value of a parameter. Empty if it is absent.
    pub fn get(&self, name: &str) -> &str {
        self.pairs.iter().find(|(key, _)| key == name).map_or("", |(_, value)| value)
    }

    pub fn query(&self) -> String {
        form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.pairs).finish()
    }

    pub fn at(&self, path: &str) -> Self {
        Self { path: path.into(), pairs: self.pairs.clone() }
    }

    /// The address without the parameters in `names`, which are separated by spaces. It also drops `page`,
    /// since any other list starts at its first page.
    pub fn without(&self, names: &str) -> Self {
        let mut other = self.clone();
        other.pairs.retain(|(name, _)| name != "page" && !names.split(' ').any(|gone| gone == name));
        other
    }

    pub fn with(&self, name: &str, value: impl fmt::Display) -> Self {
        let mut other = self.without(name);
        let value = value.to_string();
        other.pairs.extend((!value.is_empty()).then(|| (name.into(), value)));
        other
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = self.query();
        write!(f, "{}{}{query}", self.path, if query.is_empty() { "" } else { "?" })
    }
}
