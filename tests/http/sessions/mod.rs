mod overview;
mod spend;
