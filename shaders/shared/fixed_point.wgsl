// Overlapping patches are summed as integers, so their order does not count. The data is of unit size.

const STEP_UNIT = 1048576.0;
const WEIGHT_UNIT = 65536.0;
// Over a hundred weighted steps of this size fit in a word.
const LONGEST_STEP = 16.0;
