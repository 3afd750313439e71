//! The kernels, on ndarray's arrays in any layout.
//!
//! Each call sends its operands to the device and brings the result back. To chain calls without
//! that, use the methods of [`DeviceArray`](crate::DeviceArray). Modes count from 0, and an
//! unfolding's columns are in C order. The CPU computes in the arrays' own type. A GPU computes
//! in f32, so [`Device::auto`] keeps f64 on the CPU and a named GPU refuses it.
//!
//! ```
//! use modefold::ndarray::array;
//! use modefold::{Device, ops};
//!
//! let svd = ops::svd(&Device::cpu(), array![[3.0, 0.0], [0.0, -4.0f64]].view())?;
//! assert!((svd.s[[0]] - 4.0).abs() < 1e-12);
//! # Ok::<(), modefold::Error>(())
//! ```

mod cp;
mod products;
mod solve;
mod spectral;
mod tucker;

pub use self::cp::{DeviceCp, cp};
pub use self::products::{fold, matmul, mode_product, unfold};
pub use self::solve::solve;
pub use self::spectral::{DeviceSvd, Prox, Spectral, Svd, prox, svd};
pub use self::tucker::{DeviceTucker, TuckerSize, expand, tucker};
