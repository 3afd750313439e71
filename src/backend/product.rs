//! Strided views of flat arrays, and the products between them.

/// A batch of matrices inside a flat array. One of the row and column strides is 1.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matrices {
    pub offset: usize,
    /// Count, rows and columns. A count of 1 is broadcast over a batch.
    pub shape: [usize; 3],
    pub strides: [usize; 3],
}

impl Matrices {
    /// `[count, rows, cols]` in C order.
    pub fn batch(count: usize, rows: usize, cols: usize) -> Self {
        Self {
            offset: 0,
            shape: [count, rows, cols],
            strides: [rows * cols, cols, 1],
        }
    }

    pub fn one(rows: usize, cols: usize) -> Self {
        Self::batch(1, rows, cols)
    }

    pub fn transposed(mut self) -> Self {
        self.shape.swap(1, 2);
        self.strides.swap(1, 2);
        self
    }

    pub fn first_rows(mut self, rows: usize) -> Self {
        self.shape[1] = rows;
        self
    }

    pub fn rows(self, range: std::ops::Range<usize>) -> Self {
        self.transposed().columns(range).transposed()
    }

    /// One matrix as a batch of `count`, each `stride` further along the array. They may overlap.
    pub fn repeated(mut self, count: usize, stride: usize) -> Self {
        (self.shape[0], self.strides[0]) = (count, stride);
        self
    }

    /// The same view, further along its array.
    pub fn at(self, offset: usize) -> Self {
        Self {
            offset: self.offset + offset,
            ..self
        }
    }

    pub fn columns(mut self, range: std::ops::Range<usize>) -> Self {
        self.offset += range.start * self.strides[2];
        self.shape[2] = range.len();
        self
    }

    /// Each matrix, which must be contiguous or a single column, as one column.
    pub fn flattened(self) -> Self {
        let [count, rows, cols] = self.shape;
        let step = if cols == 1 { self.strides[1] } else { 1 };
        Self {
            shape: [count, rows * cols, 1],
            strides: [self.strides[0], step, 1],
            ..self
        }
    }

    /// The diagonal of each square matrix, as a column.
    pub fn diagonals(self) -> Self {
        let ([count, n, _], [step, row, col]) = (self.shape, self.strides);
        Self {
            shape: [count, n, 1],
            strides: [step, row + col, 1],
            ..self
        }
    }

    /// The same shape, with every row read from the first.
    pub fn broadcast(self) -> Self {
        Self {
            strides: [0, 0, 1],
            ..self
        }
    }

    /// The step from one matrix to the next, which is 0 for a broadcast one.
    pub fn batch_stride(&self) -> usize {
        if self.shape[0] == 1 {
            0
        } else {
            self.strides[0]
        }
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }
}

/// `out = keep * out + factor * a b`, for each matrix of a batch. When `out` is a single matrix
/// the batch is summed into it, which is how a Gram matrix indexes through an unfolding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Product {
    pub a: Matrices,
    pub b: Matrices,
    /// Its rows are contiguous.
    pub out: Matrices,
    pub factor: f64,
    pub keep: f64,
    /// The result is symmetric, so that half the arithmetic will do.
    pub symmetric: bool,
}

impl Product {
    pub fn new(a: Matrices, b: Matrices, out: Matrices) -> Self {
        debug_assert_eq!(
            [a.shape[1], a.shape[2], b.shape[2]],
            [out.shape[1], b.shape[1], out.shape[2]]
        );
        Self {
            a,
            b,
            out,
            factor: 1.0,
            keep: 0.0,
            symmetric: false,
        }
    }

    /// Writes each product of the batch to the start of an array, in C order.
    pub fn packed(a: Matrices, b: Matrices) -> Self {
        Self::new(
            a,
            b,
            Matrices::batch(a.shape[0].max(b.shape[0]), a.shape[1], b.shape[2]),
        )
    }

    /// `a a'`.
    pub fn gram(a: Matrices, out: Matrices) -> Self {
        Self::new(a, a.transposed(), out).symmetric()
    }

    pub fn symmetric(self) -> Self {
        Self {
            symmetric: true,
            ..self
        }
    }

    pub fn times(self, factor: f64) -> Self {
        Self { factor, ..self }
    }

    /// The result is `factor * A B + keep * out`.
    pub fn keeping(self, keep: f64) -> Self {
        Self { keep, ..self }
    }

    /// Count, rows, columns and depth.
    pub fn extents(&self) -> [usize; 4] {
        [
            self.a.shape[0].max(self.b.shape[0]),
            self.a.shape[1],
            self.b.shape[2],
            self.a.shape[2],
        ]
    }

    pub fn is_summed(&self) -> bool {
        self.out.shape[0] < self.extents()[0]
    }
}

/// `out = keep * out + factor * gains * source`, entry by entry.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scaling {
    /// The part of `out` that is written. Its rows are contiguous.
    pub data: Matrices,
    /// The part of `source` that is read, if it lies otherwise. Its rows are contiguous too.
    pub source: Option<Matrices>,
    pub gain_offset: usize,
    /// Along count, rows and columns; 0 broadcasts.
    pub gain_strides: [usize; 3],
    pub factor: f64,
    pub keep: f64,
}

impl Scaling {
    pub fn new(data: Matrices, gain_offset: usize, gain_strides: [usize; 3]) -> Self {
        Self {
            data,
            source: None,
            gain_offset,
            gain_strides,
            factor: 1.0,
            keep: 0.0,
        }
    }

    /// Scales each row of one matrix by its gain.
    pub fn by_row(data: Matrices, gain_offset: usize) -> Self {
        Self::new(data, gain_offset, [0, 1, 0])
    }

    pub fn by_column(data: Matrices, gain_offset: usize) -> Self {
        Self::new(data, gain_offset, [0, 0, 1])
    }

    pub fn reading(self, source: Matrices) -> Self {
        Self {
            source: Some(source),
            ..self
        }
    }

    /// Adds this multiple to `out`.
    pub fn adding(self, factor: f64) -> Self {
        Self {
            factor,
            keep: 1.0,
            ..self
        }
    }
}
