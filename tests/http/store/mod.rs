mod deletes;
mod integrity;
mod no_loss;
mod no_loss_shared;
mod replicas;
mod soak;
mod upgrade;
