mod metrics;
mod permissions;
