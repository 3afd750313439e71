//! A vector of floats with the operators of a number.

use pulp::Simd;

use crate::backend::cpu::simd::{CpuReal, lane_count, scalars};

#[derive(Clone, Copy)]
pub(super) struct Pack<T: CpuReal, S: Simd>(S, T::Pack<S>);

macro_rules! operators {
    ($($operator:ident::$method:ident = $lanes:ident),+) => {$(
        impl<T: CpuReal, S: Simd> std::ops::$operator for Pack<T, S> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0, T::$lanes(self.0, self.1, other.1))
            }
        }
    )+};
}
operators!(
    Add::add = plus,
    Sub::sub = minus,
    Mul::mul = times,
    Div::div = over
);

impl<T: CpuReal, S: Simd> Pack<T, S> {
    #[inline(always)]
    pub fn zero(simd: S) -> Self {
        Self(simd, bytemuck::Zeroable::zeroed())
    }

    /// Returns a vector with `value` in every lane.
    #[inline(always)]
    pub fn all(self, value: f64) -> Self {
        Self(self.0, T::spread(self.0, T::of(value)))
    }

    /// Returns a vector with `of(lane)` in each lane.
    #[inline(always)]
    pub fn each(mut self, of: impl Fn(usize) -> T) -> Self {
        (0..lane_count::<T, S>()).for_each(|lane| self.set(lane, of(lane)));
        self
    }

    #[inline(always)]
    pub fn get(&self, lane: usize) -> T {
        bytemuck::cast_slice(std::slice::from_ref(&self.1))[lane]
    }

    #[inline(always)]
    pub fn set(&mut self, lane: usize, value: T) {
        scalars(std::slice::from_mut(&mut self.1))[lane] = value;
    }

    #[inline(always)]
    pub fn times_plus(self, factor: Self, sum: Self) -> Self {
        Self(self.0, T::fused(self.0, self.1, factor.1, sum.1))
    }

    /// `self` where `test` is above 0, and else `other`.
    #[inline(always)]
    pub fn or(self, other: Self, test: Self) -> Self {
        Self(self.0, T::pick(self.0, test.1, [self.1, other.1]))
    }

    /// One over the root, or 0 for a square too small to have kept its digits.
    #[inline(always)]
    pub fn inverse_root(self) -> Self {
        let least = self.all((T::min_positive_value() / T::epsilon()).wide());
        (self.all(1.0) / Self(self.0, T::root(self.0, self.1))).or(self.all(0.0), self - least)
    }
}
