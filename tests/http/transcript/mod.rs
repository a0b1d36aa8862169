mod formats;
mod parts;
mod turns;
