mod examples;
mod readme;
