//! Korean particles, which are written onto the end of a noun and say only what role it has.

use std::ops::Range;

/// The case markers and the commonest auxiliary particles, longest first.
const PARTICLES: &str = "에서는 에서도 에서의 에게서 으로는 으로도 이라고 이라는 에서 에게 에는 에도 으로 부터 까지 처럼 보다 한테 하고 이랑 마다 \
                         은 는 이 가 을 를 에 의 로 와 과 도 만 랑";

/// Particles that are not split off a word of two syllables. Many nouns of that length end in one of these,
/// as 회의 (meeting) and 결과 (result) do.
const NOUN_ENDINGS: [&str; 9] = ["이", "가", "의", "로", "와", "과", "도", "만", "랑"];

/// The bytes of each particle that ends a word of `text`.
pub(super) fn particles(text: &str) -> Vec<Range<usize>> {
    let ending = |word: &str| {
        let particle =
            PARTICLES.split(' ').find(|particle| word.len() > particle.len() && word.ends_with(particle))?;
        if word.chars().count() == 2 && NOUN_ENDINGS.contains(&particle) {
            return None;
        }
        let end = word.as_ptr().addr() - text.as_ptr().addr() + word.len();
        Some(end - particle.len()..end)
    };
    text.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_ascii()).filter_map(ending).collect()
}
