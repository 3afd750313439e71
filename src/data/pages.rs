//! Large arrays of zeros.

use bytemuck::Zeroable;

/// Asks for huge pages where the system grants them only on request, as NumPy does. Faults and
/// address translation on 4 kB pages otherwise take a tenth of a completion's time.
pub(crate) fn zeroed<T: Zeroable>(len: usize) -> Vec<T> {
    let mut zeros: Vec<T> = bytemuck::zeroed_vec(len);
    advise_huge_pages(&mut zeros);
    zeros
}

#[cfg(target_os = "linux")]
#[allow(unsafe_code)]
fn advise_huge_pages<T>(array: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = array.as_mut_ptr().cast::<libc::c_void>();
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let bytes = size_of_val(array).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if bytes > 0 {
        // SAFETY: the range lies within `array`, and this advice changes no content. If it is
        // refused, the pages stay small.
        unsafe { libc::madvise(start.wrapping_byte_add(skipped), bytes, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn advise_huge_pages<T>(_: &mut [T]) {}
