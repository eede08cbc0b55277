//! The processes beneath `vramlens run`, or beneath a marked test.

pub mod probes;
pub mod signals;
pub mod watch;
