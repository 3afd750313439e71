//! What the convex methods share. Each describes its objective as a [`ConvexModel`], and ADMM solves
//! it, or one data step where it is all quadratic.

mod gap;
mod objective;
mod path;
pub(super) mod quadratic;
mod splitting;

pub(super) use self::objective::{ConvexModel, DirectPenalty, Form, Sizes, Terms};
pub(super) use self::path::{open, open_with};
