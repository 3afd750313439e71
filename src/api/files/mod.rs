//! Saves and loads each kind of fitted model, as a container of `io`.

mod cp;
mod factored;
mod hierarchy;
mod imputer;
mod model;
mod parts;
mod table_model;
