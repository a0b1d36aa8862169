mod budget;
mod counting;
mod harness_text;
mod prepare;
mod properties;
mod recall;
