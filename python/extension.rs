//! The extension module, linked from the library that the tests have already built. maturin asks
//! for a shared library itself, so the manifest need not make every build link one.

use modefold as _;
