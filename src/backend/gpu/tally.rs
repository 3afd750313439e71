//! Proof that every submission ran.
//!
//! Metal signals the end of a submission that failed, so a read may return old bytes or zeros, and
//! zero residuals look converged. Each submission therefore ends by adding a ticket to a word on the
//! device, and each read brings that word back. The submission of a read copies its ticket straight to
//! the host, which saves it the dispatch.

use std::sync::atomic::Ordering;

use super::Gpu;
use super::arena::Slab;
use crate::error::Result;

/// The expected sum of a stream's tickets, which the next stream to read its results checks.
#[derive(Clone)]
pub(crate) struct Receipt {
    status: Slab,
    tickets: u32,
}

impl Gpu {
    /// Checks the status that came back with a read, followed by the read's own `ticket`.
    pub(super) fn verify_tickets(&self, status: &[u32], ticket: u32) {
        // An upload leaves with the queue's next submission, which may be another stream's.
        let drops = &self.link.context.drops;
        if status[0] != self.tickets.get() || status.last() != Some(&ticket) {
            drops.fetch_add(1, Ordering::Relaxed);
        }
        if drops.load(Ordering::Relaxed) != self.earlier_drops {
            self.fail("it dropped some work without reporting an error".into());
        } else if status[1] > 0 {
            self.tracking_sweeps.set(Some(status[1] as usize));
        }
    }

    /// Makes this stream's next read fail if the stream that made the receipt dropped any work.
    pub fn adopt(&self, receipt: &Receipt) {
        self.tally(Some((&receipt.status, receipt.tickets)));
        self.submit_if_long();
    }

    /// Submits all its work, without waiting for it.
    pub fn conclude(&self) -> Result<Receipt> {
        self.submit(|_| {});
        self.check()?;
        let receipt = Receipt {
            status: self.status(),
            tickets: self.tickets.take(),
        };
        // That status must now stay as it is, so any later work counts in another.
        self.status.take();
        self.adopt(&receipt);
        Ok(receipt)
    }
}
