//! The two floating-point types.

use std::fmt::{Debug, Display};

/// `f32` or `f64`. The trait is sealed, and only the standard traits listed here are promised.
pub trait Real:
    sealed::Sealed + Copy + PartialOrd + Debug + Display + Send + Sync + 'static
{
}

impl Real for f32 {}
impl Real for f64 {}

pub(crate) mod sealed {
    use std::ops::AddAssign;

    use ndarray::ArrayViewD;

    /// A view whose element type is known at run time, so that solvers are not compiled again
    /// for each caller.
    #[derive(Clone)]
    pub enum AnyView<'a> {
        F32(ArrayViewD<'a, f32>),
        F64(ArrayViewD<'a, f64>),
    }

    pub trait Sealed: num_traits::Float + AddAssign + bytemuck::Pod {
        #[doc(hidden)]
        fn of(value: f64) -> Self;
        #[doc(hidden)]
        fn wide(self) -> f64;
        #[doc(hidden)]
        fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_>;
    }

    macro_rules! implement {
        ($type:ty, $variant:ident) => {
            impl Sealed for $type {
                #[inline(always)]
                fn of(value: f64) -> Self {
                    value as Self
                }
                #[inline(always)]
                fn wide(self) -> f64 {
                    self.into()
                }
                fn erase(view: ArrayViewD<'_, Self>) -> AnyView<'_> {
                    AnyView::$variant(view)
                }
            }
        };
    }
    implement!(f32, F32);
    implement!(f64, F64);
}

/// Changes the element type, without a copy when it is the same.
pub(crate) fn convert<S: Real, T: Real>(values: Vec<S>) -> Vec<T> {
    if size_of::<S>() == size_of::<T>() {
        bytemuck::cast_vec(values)
    } else {
        values
            .into_iter()
            .map(|value| T::of(value.wide()))
            .collect()
    }
}

/// The spacing of `T` at 1.
pub(crate) fn epsilon<T: Real>() -> f64 {
    T::epsilon().wide()
}

/// Numbers in whichever precision produced them.
#[derive(Clone)]
pub(crate) enum Floats {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Floats {
    pub fn from_vec<T: Real>(values: Vec<T>) -> Self {
        if size_of::<T>() == 4 {
            Self::F32(convert(values))
        } else {
            Self::F64(convert(values))
        }
    }

    pub fn into_vec<T: Real>(self) -> Vec<T> {
        match self {
            Self::F32(values) => convert(values),
            Self::F64(values) => convert(values),
        }
    }
}
