//! Hidden content: what a provider counts or insists on, though no reader sees it. None of it is stored.

use std::sync::LazyLock;

use base64::{Engine, prelude::BASE64_STANDARD};
use regex::bytes::Regex;

use crate::text::Tokens;

/// The tokens of a PDF's page. Anthropic gives 1,500 to 3,000 for a page's text and picture.
const PDF_PAGE_TOKENS: Tokens = Tokens(3000);
/// The assumed size of a page, for a PDF whose list of pages is compressed.
const PDF_BYTES_PER_PAGE: usize = 20_000;
/// Compressed speech takes about 16 KB and 32 tokens a second.
const RECORDING_BYTES_PER_TOKEN: usize = 500;

/// A block that costs tokens or links messages, but is in no turn's text.
#[derive(Clone, Debug, PartialEq)]
pub enum Unseen {
    /// Hidden text, such as a tool's definition.
    Text(String),
    /// The length of encrypted text, in base64.
    Encrypted(usize),
    /// A file, in base64 or as a data URL. Anything else only refers to the file.
    File(String),
    /// The length of a sound or a video, in base64.
    Recording(usize),
    /// A name by which later messages refer to this one. A call's id is one already.
    Anchor(String),
    /// This message is valid only after the one with this anchor.
    Tie(String),
    /// The provider reads nothing before this message.
    Restart,
}

impl Unseen {
    /// The anchor for any call that the provider holds, whose id the list does not show.
    pub const ANY_CALL: &str = "";

    /// An estimate of its tokens, which errs high.
    pub fn cost(&self) -> Tokens {
        match self {
            Self::Text(text) => Tokens::of(text),
            Self::Encrypted(length) => Tokens(length / 4),
            Self::File(data) => file_cost(data),
            Self::Recording(length) => Tokens(length / RECORDING_BYTES_PER_TOKEN),
            Self::Anchor(_) | Self::Tie(_) | Self::Restart => Tokens::ZERO,
        }
    }
}

fn file_cost(data: &str) -> Tokens {
    static PAGE_OBJECT: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"(?-u)/Type\s*/Page\b").expect("a valid pattern"));
    let base64 = data.split_once(";base64,").map_or(data, |(_, base64)| base64);
    match BASE64_STANDARD.decode(base64) {
        Ok(pdf) if pdf.starts_with(b"%PDF") => match PAGE_OBJECT.find_iter(&pdf).count() {
            0 => PDF_PAGE_TOKENS * pdf.len().div_ceil(PDF_BYTES_PER_PAGE),
            pages => PDF_PAGE_TOKENS * pages,
        },
        Ok(other) if !other.is_empty() => Tokens(other.len() / 3),
        _ => PDF_PAGE_TOKENS.max(Tokens(data.len() / 4)),
    }
}
