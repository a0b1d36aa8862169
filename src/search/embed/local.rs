//! A sentence model in ONNX format, run in this process with mean pooling.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, anyhow};
use rten::{Model, ModelOptions, RunOptions, ThreadPool, Value};
use tokenizers::{Tokenizer, TruncationParams};

use crate::{
    error::{Error, Result},
    runtime::cpu,
};

pub(super) const TOKENIZER: &str = "tokenizer.json";
pub(super) const WEIGHTS: &str = "onnx/model.onnx";
/// The preferred weights: a quarter of the size, and faster.
pub(super) const QUANTIZED_WEIGHTS: &str = "onnx/model_quantized.onnx";
const MAX_TOKENS: usize = 96;
/// The threads that embed a query. More do not speed up one short text.
const QUERY_THREADS: usize = 2;

pub(super) struct LocalModel {
    model: Model,
    tokenizer: Tokenizer,
    for_queries: Arc<ThreadPool>,
    for_passages: Arc<ThreadPool>,
}

impl LocalModel {
    pub async fn load(folder: PathBuf) -> anyhow::Result<Self> {
        tokio::task::spawn_blocking(move || Self::read(&folder)).await?
    }

    fn read(folder: &Path) -> anyhow::Result<Self> {
        let unreadable = |file| format!("cannot read {file} in the embedding model's folder");
        let tokenizer = Tokenizer::from_file(folder.join(TOKENIZER)).map_err(|cause| anyhow!(cause));
        let mut tokenizer = tokenizer.with_context(|| unreadable(TOKENIZER))?;
        let truncation = TruncationParams { max_length: MAX_TOKENS, ..TruncationParams::default() };
        tokenizer.with_padding(None).with_truncation(Some(truncation)).map_err(|cause| anyhow!(cause))?;
        // The hub keeps the weights in `onnx/`, and an export puts them beside the tokenizer.
        let mut choices = ["model.onnx", QUANTIZED_WEIGHTS].into_iter().map(|file| folder.join(file));
        let weights = choices.find(|file| file.exists()).unwrap_or(folder.join(WEIGHTS));
        let model = ModelOptions::with_all_ops().prepack_weights(true).load_file(weights);
        let model = model.with_context(|| unreadable(WEIGHTS))?;
        let [for_queries, for_passages] = [QUERY_THREADS, 1].map(ThreadPool::with_num_threads).map(Arc::new);
        for_passages.run(|| cpu::lower_priority(19));
        let loaded = Self { model, tokenizer, for_queries, for_passages };
        loaded.run("recap", &loaded.for_queries).context("the embedding model does not embed text")?;
        Ok(loaded)
    }

    pub fn embed_query(&self, text: &str) -> Result<Vec<f32>> {
        self.run(text, &self.for_queries).map_err(Error::internal)
    }

    pub fn embed_passage(&self, text: &str) -> Result<Vec<f32>> {
        self.run(text, &self.for_passages).map_err(Error::internal)
    }

    fn run(&self, text: &str, threads: &Arc<ThreadPool>) -> anyhow::Result<Vec<f32>> {
        let tokens = self.tokenizer.encode_fast(text, true).map_err(|cause| anyhow!(cause))?;
        let columns = [
            ("input_ids", tokens.get_ids()),
            ("attention_mask", tokens.get_attention_mask()),
            ("token_type_ids", tokens.get_type_ids()),
        ];
        let mut inputs = Vec::new();
        for (name, column) in columns {
            if let Some(input) = self.model.find_node(name) {
                let column: Vec<_> = column.iter().map(|value| value.cast_signed()).collect();
                inputs.push((input, Value::from_shape([1, column.len()], column)?.into()));
            }
        }
        let options = RunOptions::default().with_thread_pool(Some(threads.clone()));
        let first = *self.model.output_ids().first().context("the model has no output")?;
        let states = self.model.run(inputs, &[first], Some(options))?.swap_remove(0);
        let ([_, _, width], states) = states.into_shape_vec::<f32, 3>()?;
        // Only the direction counts, so the sum does for the mean.
        let mut sum = vec![0.0; width];
        for token in states.chunks_exact(width) {
            sum.iter_mut().zip(token).for_each(|(sum, value)| *sum += value);
        }
        Ok(sum)
    }
}
