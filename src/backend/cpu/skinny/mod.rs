//! Products in which one side is a mode's size and the other is as long as the tensor.
//!
//! These read each entry from memory for only a few dozen multiplications, where faer's kernels,
//! made for large square products, reach about half the processor's rate. The kernels here fetch the
//! next tile while they multiply, and waste little on a triangle.

mod ahead;
mod gram;
mod outer;
mod packing;

pub(super) use self::ahead::Ahead;
pub(super) use self::gram::add_gram;
pub(super) use self::outer::Outer;
