//! What the benchmarks share: the server under test, data sets, baselines and the mock provider.

pub mod data;
pub mod fts5;
pub mod large_corpus;
pub mod logs;
pub mod mock_provider;
pub mod references;
pub mod search_quality;
pub mod server;
pub mod share;
pub mod synthetic;

/// Counts the tokens of `texts` with another crate than recap's, so that this baseline does not move with recap.
pub fn count_with_bpe_openai(texts: &[String]) {
    for text in texts {
        std::hint::black_box(bpe_openai::o200k_base().count(text.as_str()));
    }
}
