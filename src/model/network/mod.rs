//! Ensembles of networks with two hidden layers, and their training. Tasks and completion each bring
//! their own inputs and decide when to stop.

mod layers;
mod members;
mod ramps;
mod schedule;

pub(super) use self::layers::{Encoded, InputLayout, Layers, flattened};
pub(super) use self::members::{Members, check_sizes, first_weights, stacked};
pub(super) use self::ramps::{knots, push_hats, softly_clipped};
pub(super) use self::schedule::Schedule;
