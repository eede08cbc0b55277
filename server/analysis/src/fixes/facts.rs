//! What is known of a holder beyond its syntax.

use vramlens_semantic::Syntax;
use vramlens_semantic::dataflow::Gradient;

#[derive(Clone, Copy)]
pub struct HolderFacts<'a, 'n> {
    /// Its name in titles.
    pub holder: &'n str,
    /// It keeps autograd graphs.
    pub graph: bool,
    /// Those keep none of the memory, as after a backward pass.
    pub is_graph_spent: bool,
    /// Its tensors are small parts of large storages.
    pub slack: bool,
    /// Its tensors themselves take much of the memory.
    pub is_large: bool,
    /// Each of its tensors has one element. Syntax that shows as much counts too.
    pub scalar: bool,
    /// Its tensors are on the CPU already.
    pub on_host: bool,
    /// Whether any of its tensors has ever been changed in place, if a run has seen that.
    pub was_written: Option<bool>,
    pub entries: Entries,
    /// The builders follow the value themselves too, and heed the more cautious answer.
    pub gradient: Gradient,
    /// Whether a variable of the loop would still keep a large graph once the stored tensors are detached.
    pub leaves_graph: bool,
    /// The loop that it grows in, or the function that a library calls in one.
    pub repeated_by: Option<Syntax<'a>>,
}

impl<'a, 'n> HolderFacts<'a, 'n> {
    /// A holder of which nothing is known.
    pub fn of(holder: &'n str) -> Self {
        HolderFacts {
            holder,
            graph: false,
            is_graph_spent: false,
            slack: false,
            is_large: false,
            scalar: false,
            on_host: false,
            was_written: None,
            entries: Entries::Unknown,
            gradient: Gradient::Unused,
            leaves_graph: false,
            repeated_by: None,
        }
    }
}

/// What one entry of a container, or a carried state, is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entries {
    Tensors,
    /// Tuples, lists or dictionaries with tensors in them.
    Nested,
    /// The statement serves other holders too, and may give them plain numbers.
    Mixed,
    Unknown,
}
