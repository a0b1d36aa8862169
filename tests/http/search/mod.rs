mod index;
mod large_input;
mod queries;
mod ranking;
mod routes;
mod semantic;
