mod bad_input;
mod limits;
mod openapi;
mod sessions;
