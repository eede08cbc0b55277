//! What the probe needs of Linux. It knows nothing of Python or PyTorch.

pub mod copy;
pub mod exit;
pub mod fork;
pub mod lock;
pub mod marker;
pub mod memory;
pub mod peek;
pub mod signals;
pub mod socket;
pub mod symbols;
