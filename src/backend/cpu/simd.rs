//! The float types of the CPU backend, and their vector arithmetic.

use bytemuck::{Pod, Zeroable};
use pulp::Simd;

use crate::data::Real;

pub(crate) trait CpuReal: Real + faer::traits::RealField + Lanes {}
impl CpuReal for f32 {}
impl CpuReal for f64 {}

/// Runs `work` compiled for the widest vector instructions that this processor has.
#[inline(always)]
pub(super) fn vectorised<R>(work: impl FnOnce() -> R) -> R {
    pulp::Arch::new().dispatch(work)
}

/// A float's vector type and arithmetic on any instruction set.
pub(crate) trait Lanes: Pod {
    type Pack<S: Simd>: Pod;

    fn spread<S: Simd>(simd: S, value: Self) -> Self::Pack<S>;
    fn fused<S: Simd>(
        simd: S,
        a: Self::Pack<S>,
        b: Self::Pack<S>,
        sum: Self::Pack<S>,
    ) -> Self::Pack<S>;
    fn total<S: Simd>(simd: S, pack: Self::Pack<S>) -> Self;
    fn plus<S: Simd>(simd: S, a: Self::Pack<S>, b: Self::Pack<S>) -> Self::Pack<S>;
    fn minus<S: Simd>(simd: S, a: Self::Pack<S>, b: Self::Pack<S>) -> Self::Pack<S>;
    fn times<S: Simd>(simd: S, a: Self::Pack<S>, b: Self::Pack<S>) -> Self::Pack<S>;
    fn over<S: Simd>(simd: S, a: Self::Pack<S>, b: Self::Pack<S>) -> Self::Pack<S>;
    fn root<S: Simd>(simd: S, pack: Self::Pack<S>) -> Self::Pack<S>;
    /// The first choice where `test` is above 0, and else the second.
    fn pick<S: Simd>(simd: S, test: Self::Pack<S>, choices: [Self::Pack<S>; 2]) -> Self::Pack<S>;
}

macro_rules! lanes {
    (
        $float:ty, $pack:ident, $splat:ident, $mul_add:ident, $reduce:ident, $sqrt:ident, $above:ident,
        $select:ident, $($name:ident = $binary:ident),+
    ) => {
        impl Lanes for $float {
            type Pack<S: Simd> = S::$pack;

            #[inline(always)]
            fn spread<S: Simd>(simd: S, value: Self) -> S::$pack {
                simd.$splat(value)
            }

            #[inline(always)]
            fn fused<S: Simd>(simd: S, a: S::$pack, b: S::$pack, sum: S::$pack) -> S::$pack {
                simd.$mul_add(a, b, sum)
            }

            #[inline(always)]
            fn total<S: Simd>(simd: S, pack: S::$pack) -> Self {
                simd.$reduce(pack)
            }

            $(#[inline(always)]
            fn $name<S: Simd>(simd: S, a: S::$pack, b: S::$pack) -> S::$pack {
                simd.$binary(a, b)
            })+

            #[inline(always)]
            fn root<S: Simd>(simd: S, pack: S::$pack) -> S::$pack {
                simd.$sqrt(pack)
            }

            #[inline(always)]
            fn pick<S: Simd>(simd: S, test: S::$pack, [a, b]: [S::$pack; 2]) -> S::$pack {
                simd.$select(simd.$above(test, Zeroable::zeroed()), a, b)
            }
        }
    };
}
lanes! {
    f32, f32s, splat_f32s, mul_add_e_f32s, reduce_sum_f32s, sqrt_f32s, greater_than_f32s, select_f32s,
    plus = add_f32s, minus = sub_f32s, times = mul_f32s, over = div_f32s
}
lanes! {
    f64, f64s, splat_f64s, mul_add_e_f64s, reduce_sum_f64s, sqrt_f64s, greater_than_f64s, select_f64s,
    plus = add_f64s, minus = sub_f64s, times = mul_f64s, over = div_f64s
}

pub(super) const fn lane_count<T: Lanes, S: Simd>() -> usize {
    size_of::<T::Pack<S>>() / size_of::<T>()
}

#[inline(always)]
pub(super) fn scalars<T: Lanes, P: bytemuck::Pod>(packs: &mut [P]) -> &mut [T] {
    bytemuck::cast_slice_mut(packs)
}
