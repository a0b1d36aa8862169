mod browser;
mod list;
mod overview;
mod session;
mod sign_in;
