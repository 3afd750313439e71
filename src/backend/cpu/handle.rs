//! The CPU as a backend. It has no state, and only names the type of its numbers.

use std::marker::PhantomData;

pub(crate) struct Cpu<T>(PhantomData<T>);

impl<T> Cpu<T> {
    pub fn new() -> Self {
        Self(PhantomData)
    }
}
