mod compact;
mod composition;
mod context;
mod layered;
mod pages;
mod rolling;
mod trajectory;
