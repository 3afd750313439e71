//! Cuts a strided loop nest into pieces that each touch one slab of every array.

/// Where one array is read or written: `offset + sum of index * stride`.
#[derive(Clone, Copy)]
pub(super) struct Access<const AXES: usize> {
    pub offset: usize,
    pub strides: [usize; AXES],
}

#[derive(Clone, Copy)]
pub(super) struct Nest<const AXES: usize, const ARRAYS: usize> {
    /// Where this piece starts in the whole nest.
    pub origin: [usize; AXES],
    pub extents: [usize; AXES],
    pub arrays: [Access<AXES>; ARRAYS],
}

impl<const AXES: usize, const ARRAYS: usize> Nest<AXES, ARRAYS> {
    pub fn new(extents: [usize; AXES], arrays: [(usize, [usize; AXES]); ARRAYS]) -> Self {
        Self {
            origin: [0; AXES],
            extents,
            arrays: arrays.map(|(offset, strides)| Access { offset, strides }),
        }
    }

    pub fn split(self, axis: usize, at: usize) -> [Self; 2] {
        let (mut first, mut second) = (self, self);
        first.extents[axis] = at;
        second.extents[axis] -= at;
        second.origin[axis] += at;
        second
            .arrays
            .iter_mut()
            .for_each(|access| access.offset += at * access.strides[axis]);
        [first, second]
    }

    /// The pieces in index order, each with the slab of every array and offsets within it.
    pub fn pieces(self, slab_len: usize) -> Vec<([usize; ARRAYS], Self)> {
        let (mut done, mut waiting) = (Vec::new(), vec![self]);
        while let Some(mut nest) = waiting.pop() {
            if nest.extents.contains(&0) {
                continue;
            }
            match nest
                .arrays
                .iter()
                .find_map(|access| nest.cut_for(access, slab_len))
            {
                Some((axis, at)) => waiting.extend(nest.split(axis, at).into_iter().rev()),
                None => {
                    let slabs = nest.arrays.map(|access| access.offset / slab_len);
                    nest.arrays
                        .iter_mut()
                        .for_each(|access| access.offset %= slab_len);
                    done.push((slabs, nest));
                }
            }
        }
        done
    }

    /// Where to cut so that `access` stops short of its slab's end, if it passes it. An index of
    /// the outermost axis that itself straddles the end is cut off alone, and then cut again.
    fn cut_for(&self, access: &Access<AXES>, slab_len: usize) -> Option<(usize, usize)> {
        let reach = |axis: usize| (self.extents[axis] - 1) * access.strides[axis];
        let span = 1 + (0..AXES).map(reach).sum::<usize>();
        let room = slab_len - access.offset % slab_len;
        if span <= room {
            return None;
        }
        let axis = (0..AXES)
            .filter(|&axis| self.extents[axis] > 1)
            .max_by_key(|&axis| access.strides[axis])?;
        let inner = span - reach(axis);
        Some((axis, 1 + room.saturating_sub(inner) / access.strides[axis]))
    }
}
