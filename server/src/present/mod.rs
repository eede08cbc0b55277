//! Words and layouts for figures and findings, shared by the editor and the command line.

pub mod hint;
pub mod hover;
pub mod report;
pub mod text;

pub use vramlens_protocol::size;
