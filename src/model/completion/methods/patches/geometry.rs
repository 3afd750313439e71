//! The tensor as frames, rows, columns and channels, and the patches of each sweep.

use ndarray::ArrayD;

use crate::backend::inverse_order;
use crate::backend::patches::{MOST_CANDIDATES, MOST_PATCH_CELLS, PatchSweep};
use crate::data::Indexer;
use crate::model::completion::CompletionParams;
use crate::model::completion::places::permuted_places;

pub(super) const USUAL_SWEEPS: f64 = 14.0;
/// Sweeps stretch a patch's first side by these factors in turn, and keep its volume about the same. A
/// single shape would leave its block pattern in the result.
const STRETCHES: [f64; 4] = [1.0, 0.75, 1.5, 0.5];
const STILL_STRETCHES: [f64; 5] = [1.0, 3.0, 0.75, 1.5, 0.5];
/// A patch of this many frames is for a still scene: its search spans more frames, with equal weights.
const STILL: usize = 4;
/// The refits that reach a gap in a usual sweep: with three ordered modes, and with fewer.
const VOLUME_COVERAGE: f64 = 8.0;
const FLAT_COVERAGE: f64 = 32.0;

pub(super) fn settings(params: &CompletionParams) -> (&[usize], &[usize]) {
    params
        .ordered_modes
        .as_deref()
        .zip(params.patch.as_deref())
        .expect("the recipe was started")
}

pub(super) struct Geometry {
    /// The ordered modes, then the others.
    order: Vec<usize>,
    original: Vec<usize>,
    ordered: usize,
    pub shape: [usize; 3],
    pub channels: usize,
    patch: [usize; 3],
    pub sweeps: usize,
}

impl Geometry {
    pub fn of(params: &CompletionParams, original: &[usize]) -> Self {
        let (modes, sizes) = settings(params);
        let others = (0..original.len()).filter(|mode| !modes.contains(mode));
        let (mut shape, mut patch) = ([1; 3], [1; 3]);
        for (at, (&mode, &size)) in (3 - modes.len()..).zip(modes.iter().zip(sizes)) {
            (shape[at], patch[at]) = (original[mode], size);
        }
        Self {
            order: modes.iter().copied().chain(others.clone()).collect(),
            original: original.to_vec(),
            ordered: modes.len(),
            channels: others.map(|mode| original[mode]).product(),
            shape,
            patch,
            sweeps: params.sweeps.expect("the recipe was started"),
        }
    }

    pub fn arrange<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        permuted(values, &self.original, &self.order)
    }

    pub fn restore<T: Copy>(&self, values: Vec<T>) -> Vec<T> {
        let arranged: Vec<usize> = self.order.iter().map(|&mode| self.original[mode]).collect();
        permuted(values, &arranged, &inverse_order(&self.order))
    }

    /// Where each of the tensor's cells lies once it is arranged.
    pub fn places(&self, cells: &[usize]) -> Vec<usize> {
        permuted_places(&Indexer::new(&self.original), &self.order, cells)
    }

    pub fn is_still(&self) -> bool {
        self.patch[0] >= STILL
    }

    pub fn coverage(&self) -> f64 {
        let usual = if self.ordered < 3 {
            FLAT_COVERAGE
        } else {
            VOLUME_COVERAGE
        };
        usual * (self.sweeps as f64 / USUAL_SWEEPS).clamp(0.5, 2.0)
    }

    /// The settings of one sweep. The caller scales its `noise` and `noise_share` as the fit proceeds.
    pub fn sweep(&self, number: usize) -> PatchSweep {
        let stretches: &[f64] = if self.is_still() {
            &STILL_STRETCHES
        } else {
            &STRETCHES
        };
        // In a picture, one side alone must offset the stretch, so the stretch is milder.
        let mildness = if self.ordered == 2 { 0.6 } else { 1.0 };
        let (stretch, first) = (
            stretches[number % stretches.len()].powf(mildness),
            3 - self.ordered,
        );
        let factor = |mode: usize| {
            if mode == first {
                stretch
            } else {
                stretch.powf(-1.0 / (2 - first) as f64)
            }
        };
        // A patch needs room to have neighbours.
        let side = |mode: usize| {
            ((self.patch[mode] as f64 * factor(mode)).round() as usize)
                .clamp(1, self.shape[mode].div_ceil(2))
        };
        let mut patch = [0, 1, 2].map(|mode| if mode < first { 1 } else { side(mode) });
        while patch.iter().product::<usize>() * self.channels > MOST_PATCH_CELLS {
            *patch.iter_mut().max().expect("there are three sides") -= 1;
        }
        let (window, tile) = match self.ordered {
            1 => ([1, 1, MOST_CANDIDATES / 2], [1, 1, 16]),
            2 => ([1, 24, 24], [1, 4, 4]),
            _ if self.is_still() => ([29, 4, 8], [2, 4, 4]),
            _ => ([13, 8, 8], [2, 4, 4]),
        };
        // In a moving scene, most noise is matching error, estimated from each group's variance.
        let (noise, noise_share, falloff) = if self.is_still() {
            (1.0, 0.0, 0.0)
        } else {
            (0.2, 0.4, 3.0)
        };
        let mut sweep = PatchSweep {
            shape: self.shape,
            channels: self.channels,
            patch,
            window,
            tile,
            noise,
            noise_share,
            falloff,
            observed_share: 1.0,
            mean_share: 0.0,
            momentum: 0.0,
        };
        sweep.window = [0, 1, 2].map(|mode| window[mode].min(sweep.corners()[mode]));
        sweep
    }
}

fn permuted<T: Copy>(values: Vec<T>, shape: &[usize], order: &[usize]) -> Vec<T> {
    if order.is_sorted() {
        return values;
    }
    let array = ArrayD::from_shape_vec(shape, values).expect("the shape is the array's");
    array.permuted_axes(order).iter().copied().collect()
}
