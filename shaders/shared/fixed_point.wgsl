// Overlapping patches are summed as integers, so their order does not count. The data is of unit size.

const STEP_UNIT = 262144.0;
const WEIGHT_UNIT = 65536.0;
// A word holds 512 weighted steps of this size, which is as many as a sweep aims at one cell.
const LONGEST_STEP = 16.0;
