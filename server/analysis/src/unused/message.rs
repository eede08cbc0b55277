//! All the unused memory that one remedy frees, and the phrases for it.

use vramlens_protocol::heap::{Edge, Holding, RetainerPath};
use vramlens_protocol::report::Safety;
use vramlens_semantic::Syntax;

use super::candidate::Keeper;
use crate::finding::{Explanation, Fix};
use crate::fixes::advice;
use crate::wording::{amount, listed};

pub struct UnusedMemory<'a> {
    pub owner: &'a RetainerPath,
    pub keeper: Keeper,
    /// The largest first.
    pub holdings: Vec<&'a Holding>,
    pub statement: Syntax<'a>,
}

pub const COLLECT: &str = "import gc; gc.collect()";

impl UnusedMemory<'_> {
    pub fn bytes(&self) -> u64 {
        self.holdings.iter().map(|holding| holding.kept.total()).sum()
    }

    /// The variables that must all let go.
    pub fn variables(&self) -> Vec<&RetainerPath> {
        let mut all = vec![self.owner];
        for owner in self.holdings.iter().flat_map(|holding| &holding.owners) {
            all.extend(Some(owner).filter(|owner| all.iter().all(|known| known.path[0] != owner.path[0])));
        }
        all
    }

    pub fn amount(&self) -> String {
        amount(self.bytes(), self.holdings[0].device)
    }

    pub fn holder(&self) -> String {
        match self.keeper {
            Keeper::LastError if self.owner.path[0] != "sys" => {
                format!("{} in sys.last_traceback", self.owner.innermost_name())
            }
            _ => self.owner.to_string(),
        }
    }

    /// For the variables of calls that failed: "`x` and others hold 8 MiB".
    pub fn holding(&self) -> String {
        let holds = if self.variables().len() > 1 { "and others hold" } else { "holds" };
        format!("`{}` {holds} {}", self.holder(), self.amount())
    }

    /// What `del` must be given.
    pub fn deletable_names(&self) -> String {
        let is_users =
            |retainer: &&RetainerPath| ![Edge::History, Edge::LastError].into_iter().any(|edge| retainer.passes(edge));
        self.variables().into_iter().filter(is_users).map(deletable).collect::<Vec<_>>().join(", ")
    }

    /// For a rule that has run out of steps in the source.
    pub fn explain_without_source(&self) -> Explanation {
        self.explain(format!("{}.", self.holding()), Vec::new(), advice::without_source().title)
    }

    /// The fixes are those of `edits` that change the code, and then `remedy`, which frees the memory now.
    pub fn explain(&self, mut message: String, mut edits: Vec<Fix>, remedy: impl Into<String>) -> Explanation {
        let others = self.variables().into_iter().skip(1).filter(|_| self.keeper == Keeper::Program);
        let others = listed(others.map(|other| format!("`{other}`")));
        if !others.is_empty() {
            message += &format!(" It is held by {others} too.");
        }
        edits.retain(|fix| fix.safety != Safety::Advice);
        edits.iter_mut().for_each(|fix| fix.state_savings(self.bytes()));
        edits.push(Fix::advice(remedy));
        Explanation { message, fixes: edits }
    }
}

/// The variable or attribute whose deletion cuts a path.
fn deletable(retainer: &RetainerPath) -> String {
    let is_whole = retainer.passes(Edge::Closure) || retainer.passes(Edge::Generator);
    let is_users = |piece: &&String| {
        !is_whole && piece.starts_with('.') && ![".param_groups", ".state", ".optimizer"].contains(&piece.as_str())
    };
    retainer.path.iter().take(1).chain(retainer.path[1..].iter().take_while(is_users)).cloned().collect()
}
