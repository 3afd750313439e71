//! Arrays that stay where the arithmetic runs. Their operations are in `ops`, beside the forms on
//! host arrays.

use std::any::Any;
use std::marker::PhantomData;
use std::sync::Arc;

use ndarray::{ArrayD, ArrayView, Dimension};

use super::Device;
use super::operands::{check_filled, precision_of, size};
use crate::backend::cpu::{Cpu, CpuReal};
#[cfg(feature = "gpu")]
use crate::backend::gpu::{Gpu, Receipt};
use crate::backend::{Backend, Engine, Placer, Storage, on_engine};
use crate::data::{Floats, Real, convert, format_shape};
use crate::error::{Error, Result};

/// An array on a device, in C order. Each function of [`ops`](crate::ops) is a method here, and a
/// chain of calls neither moves an array nor waits for a GPU, except where a method says so.
///
/// An array never changes, so clones share it. Operands must be on one [`Device`] or its clones.
/// Entries are not checked: one that is not finite gives results that are not, or an error. A GPU's
/// failure may show only when a result is read.
///
/// ```
/// use modefold::ndarray::Array3;
/// use modefold::{Device, DeviceArray};
///
/// let tensor = DeviceArray::from(&Device::auto(), Array3::<f32>::ones((2, 3, 6)).view())?;
/// let values = tensor.unfold(1)?.svd()?.s.to_array()?;
/// assert!((values[[0]] - 6.0).abs() < 1e-4);
/// # Ok::<(), modefold::Error>(())
/// ```
#[derive(Clone)]
pub struct DeviceArray<T> {
    pub(crate) engine: Engine,
    shape: Vec<usize>,
    /// The array of the engine's backend.
    entries: Arc<dyn Any + Send + Sync>,
    #[cfg(feature = "gpu")]
    receipt: Option<Receipt>,
    element: PhantomData<T>,
}

impl<T> std::fmt::Debug for DeviceArray<T> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        let device = super::DeviceInfo::of(&self.engine).name;
        write!(
            formatter,
            "DeviceArray({}, on {device})",
            format_shape(&self.shape)
        )
    }
}

/// A backend on which one operation borrows arrays, and leaves its results.
pub(super) trait Stream: Backend {
    fn borrow<'a, T>(&self, array: &'a DeviceArray<T>) -> &'a Self::Array {
        array.stored()
    }

    fn leave<T>(
        &self,
        engine: &Engine,
        shape: &[usize],
        entries: Self::Array,
    ) -> Result<DeviceArray<T>> {
        Ok(DeviceArray::new(engine, shape, Arc::new(entries)))
    }
}

impl<R: CpuReal> Stream for Cpu<R> {}

#[cfg(feature = "gpu")]
impl Stream for Gpu {
    fn borrow<'a, T>(&self, array: &'a DeviceArray<T>) -> &'a Self::Array {
        array.receipt.iter().for_each(|receipt| self.adopt(receipt));
        array.stored()
    }

    fn leave<T>(
        &self,
        engine: &Engine,
        shape: &[usize],
        entries: Self::Array,
    ) -> Result<DeviceArray<T>> {
        engine.save_pipelines();
        Ok(DeviceArray {
            receipt: Some(self.conclude()?),
            ..DeviceArray::new(engine, shape, Arc::new(entries))
        })
    }
}

impl<T> DeviceArray<T> {
    fn new(engine: &Engine, shape: &[usize], entries: Arc<dyn Any + Send + Sync>) -> Self {
        Self {
            engine: engine.clone(),
            shape: shape.to_vec(),
            entries,
            #[cfg(feature = "gpu")]
            receipt: None,
            element: PhantomData,
        }
    }

    fn stored<A: Any>(&self) -> &A {
        self.entries
            .downcast_ref()
            .expect("the array is its engine's")
    }

    /// The size of each axis.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// Where it is: the CPU or one GPU, and never [`Device::auto`].
    pub fn device(&self) -> Device {
        Device::of(&self.engine)
    }

    /// Returns the engine, if `others` are on it too and it has room for `elements` more numbers.
    pub(super) fn engine_for(&self, others: &[&Self], elements: f64) -> Result<&Engine> {
        if !others
            .iter()
            .all(|other| self.engine.is_same(&other.engine))
        {
            return Err(Error::data(
                "the arrays are on different devices; open one, and clone it",
            ));
        }
        self.engine.check_not_forked()?;
        let what = || format!("an operation on {elements:.3e} numbers");
        self.engine.admit(what, elements, 0.0)?;
        Ok(&self.engine)
    }
}

impl<T: Real> DeviceArray<T> {
    /// Sends an array of any layout. Under [`Device::auto`], f32 goes to a hardware GPU that passes
    /// its check, whatever the size, and stays there even if that GPU fails later.
    ///
    /// # Errors
    /// If the array is empty or too large, it is of f64 and the device a GPU, or the device fails.
    pub fn from<D: Dimension>(device: &Device, array: ArrayView<T, D>) -> Result<Self> {
        check_filled("array", array.shape(), 1)?;
        let placer = Placer::new(&device.0, Some(precision_of::<T>()), precision_of::<T>())?;
        let (engine, len) = (placer.largest(), size(array.shape()));
        engine.admit(
            || format!("an array of {}", format_shape(array.shape())),
            len,
            len,
        )?;
        Self::send(&engine, &array)
    }

    pub(super) fn send<D: Dimension>(engine: &Engine, array: &ArrayView<T, D>) -> Result<Self> {
        let values = array
            .as_standard_layout()
            .into_owned()
            .into_raw_vec_and_offset()
            .0;
        let values = Floats::from_vec(values);
        on_engine!(engine, |backend| backend.leave(
            engine,
            array.shape(),
            backend.send(values)
        ))
    }

    /// Waits for the array, and copies it back.
    ///
    /// # Errors
    /// If the device failed in any of the operations that made it.
    pub fn to_array(&self) -> Result<ArrayD<T>> {
        self.engine.check_not_forked()?;
        let values = on_engine!(&self.engine, |backend| convert(
            backend.read(&[backend.borrow(self)])?.remove(0)
        ));
        Ok(ArrayD::from_shape_vec(self.shape(), values).expect("the shape is the array's"))
    }

    /// Moves the array to the host. On the CPU, an unshared array is not copied.
    pub(super) fn into_host<D: Dimension>(self) -> Result<ndarray::Array<T, D>> {
        let array = match self.entries.clone().downcast::<Vec<T>>() {
            Ok(values) => {
                drop(self.entries);
                ArrayD::from_shape_vec(self.shape, Arc::unwrap_or_clone(values))
                    .expect("the shape is the array's")
            }
            Err(_) => self.to_array()?,
        };
        Ok(array
            .into_dimensionality()
            .expect("the number of axes is kept"))
    }

    /// The same entries in another shape. Nothing is copied.
    ///
    /// # Errors
    /// If the shape has another number of entries.
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        check_filled("shape", shape, 1)?;
        if size(shape) != size(&self.shape) {
            let allowed = format!("of as many entries as {}", format_shape(&self.shape));
            return Err(Error::argument("shape", format_shape(shape), allowed));
        }
        Ok(Self {
            shape: shape.to_vec(),
            ..self.clone()
        })
    }
}

#[cfg(feature = "unstable-wgpu")]
impl DeviceArray<f32> {
    /// Wraps a buffer of the device that was given to [`Device::from_wgpu`]. It holds the entries in
    /// C order, padded to a multiple of 16 bytes, and has the usages `STORAGE` and `COPY_SRC`. Submit
    /// whatever writes it first.
    ///
    /// # Errors
    /// If the device is no named GPU, or the buffer is not such, or is above the binding limit.
    pub fn from_buffer(device: &Device, buffer: wgpu::Buffer, shape: &[usize]) -> Result<Self> {
        use crate::backend::gpu;
        check_filled("shape", shape, 1)?;
        let Some(context) = device.0.named() else {
            return Err(Error::argument(
                "device",
                format!("{device:?}"),
                "the buffer's GPU",
            ));
        };
        let link = gpu::Link::new(context.clone());
        let found = format!("of {} bytes", buffer.size());
        let len = size(shape).min(u32::MAX.into()) as usize;
        let entries = gpu::Array::wrap(context, buffer, len)
            .map_err(|allowed| Error::argument("buffer", found, allowed))?;
        Ok(Self::new(&Engine::Gpu(link), shape, Arc::new(entries)))
    }

    /// Gives up its buffer, laid out as for [`DeviceArray::from_buffer`]. The work that fills it has
    /// been submitted, so later submissions see the result, but only a read can tell that the work
    /// was not dropped.
    ///
    /// # Errors
    /// If a clone or a reshaped form shares the array, or it is on the CPU, or above the binding limit and so in several buffers.
    pub fn into_buffer(self) -> Result<wgpu::Buffer> {
        let array = self.entries.downcast_ref::<crate::backend::gpu::Array>();
        let array = array.filter(|_| Arc::strong_count(&self.entries) == 1);
        let buffer = match (array, &self.engine) {
            (Some(array), Engine::Gpu(link)) => array.to_buffer(&Gpu::new(link.clone()))?,
            _ => None,
        };
        buffer.ok_or_else(|| {
            Error::argument(
                "the array",
                format!("{self:?}"),
                "unshared, and in one buffer of a GPU",
            )
        })
    }
}
