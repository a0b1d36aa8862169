mod isolation;
mod keys;
