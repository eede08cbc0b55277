//! Judges a holder that grows. `blame`, `gradient`, `limits`, `trend` and `usage` gather the facts, and `criteria`
//! decides from those alone. What was observed is never overruled by what is inferred from source.

pub mod blame;
mod criteria;
mod gradient;
pub mod judge;
pub mod limits;
pub mod message;
pub mod reason;
pub mod remedies;
pub mod trend;
pub mod undecided;
pub mod usage;
pub mod verdict;
