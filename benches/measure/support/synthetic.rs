//! Made-up conversations, the same on every run.

use fastrand::Rng;
use serde_json::{Value, json};

const OPENINGS: [&str; 5] =
    ["Please check the", "We decided to move the", "I found that the", "Why is the", "The"];
const JOINTS: [&str; 6] = ["and", "of the", "with", "in the", "before the", "for"];
const SYLLABLES: [&str; 16] =
    ["ba", "den", "fi", "gor", "ha", "jun", "ka", "lem", "mo", "nar", "pi", "ros", "su", "tan", "ve", "wil"];
const TURNS_PER_TOPIC: usize = 20;

/// One of the twenty words that `topic` favours, or one of the whole 4,096.
fn word(random: &mut Rng, topic: usize) -> String {
    let number = if random.bool() { topic + random.usize(..20) } else { random.usize(..) };
    [0, 4, 8].map(|shift| SYLLABLES[(number >> shift) % 16]).concat()
}

pub fn sentence(random: &mut Rng, topic: usize) -> String {
    let mut sentence = format!("{} {}", OPENINGS[random.usize(..OPENINGS.len())], word(random, topic));
    for _ in 0..random.usize(2..5) {
        sentence += &format!(" {} {}", JOINTS[random.usize(..JOINTS.len())], word(random, topic));
    }
    sentence + "."
}

/// Alternating user and assistant turns of about 170 bytes.
pub fn turns(seed: usize, count: usize) -> Vec<Value> {
    let mut random = Rng::with_seed(seed as u64);
    let mut topic = 0;
    let turn = |at: usize| {
        if at.is_multiple_of(TURNS_PER_TOPIC) {
            topic = random.usize(..4096);
        }
        let role = ["user", "assistant"][at % 2];
        let [one, two] = [(); 2].map(|()| sentence(&mut random, topic));
        json!({"role": role, "content": format!("{one} {two} See ticket OPS-{}.", 1000 + topic)})
    };
    (0..count).map(turn).collect()
}
