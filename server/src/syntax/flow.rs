//! Follows a stored value through the code after it, to see whether a gradient is taken through it.

use std::collections::HashSet;

use vramlens_protocol::probe::Site;

use super::gradients::takes_gradient;
use super::stores::{Path, Piece, Store, stores, targets};
use super::{Program, Syntax};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Gradient {
    Unused,
    /// The value goes where it cannot be followed.
    Unknown,
    Needed,
}

/// Calls whose result is no tensor.
const TO_PYTHON: [&str; 9] = ["item", "tolist", "numpy", "float", "int", "len", "str", "size", "numel"];

/// Methods whose names are also common for attributes.
const NAMESAKE_METHODS: [&str; 9] = ["sum", "mean", "max", "min", "var", "std", "norm", "values", "items"];

/// Whether an expression's value is plainly no tensor. `float(x)` is none, but `x.float()` is.
pub fn is_no_tensor(node: Syntax) -> bool {
    match node.called_name() {
        Some("float" | "int") => node.receiver().is_none(),
        Some(name) => TO_PYTHON.contains(&name),
        None => matches!(node.kind(), "string" | "integer" | "float" | "true" | "false" | "none"),
    }
}

pub fn cuts_graph(node: Syntax) -> bool {
    let attribute = node.field("attribute").map(Syntax::text);
    is_no_tensor(node)
        || matches!(node.called_name(), Some("detach" | "argmax" | "argmin"))
        || matches!(attribute, Some("data" | "shape"))
        || node.kind() == "comparison_operator"
}

/// The variables and attributes whose values lead back to the stored one.
#[derive(Clone)]
struct Derived<'a>(Vec<Piece<'a>>);

impl<'a> Derived<'a> {
    fn bind(&mut self, left: Syntax<'a>) {
        self.0.extend(targets(left).into_iter().filter_map(Path::of).map(|path| path.tail().0));
    }

    fn reaches(&self, expression: Syntax<'a>) -> bool {
        let mut pending = vec![expression];
        while let Some(node) = pending.pop() {
            match node.kind() {
                _ if cuts_graph(node) => {}
                "identifier" if self.0.contains(&Piece::Variable(node.text())) => return true,
                // `x.sum()` is not the meter's `sum`.
                "attribute" if node.role() == "function" && NAMESAKE_METHODS.contains(&node.name()) => {
                    pending.extend(node.field("object"))
                }
                "attribute" if Path::of(node).is_some_and(|path| self.0.contains(&path.tail().0)) => return true,
                "attribute" => pending.extend(node.field("object")),
                "keyword_argument" => pending.extend(node.field("value")),
                kind if kind.ends_with("comprehension") || kind == "generator_expression" => {
                    let mut inner = self.clone();
                    node.children()
                        .into_iter()
                        .filter(|part| part.kind() == "for_in_clause")
                        .for_each(|clause| inner.follow(clause));
                    if node.field("body").is_some_and(|body| inner.reaches(body)) {
                        return true;
                    }
                }
                _ => pending.extend(node.children()),
            }
        }
        false
    }

    /// Takes in an assignment or a `for`.
    fn follow(&mut self, binding: Syntax<'a>) {
        if let (Some(left), Some(right)) = (binding.field("left"), binding.field("right"))
            && self.reaches(right)
        {
            self.bind(left);
        }
    }
}

struct Follower<'a, 'p> {
    program: &'p Program<'a>,
    /// The names of the user's functions that take a gradient.
    gradient_functions: HashSet<&'a str>,
    found: Gradient,
    /// Those that derived values have been assigned to, and that any other code can read.
    attributes: Vec<Piece<'a>>,
}

impl<'a> Follower<'a, '_> {
    /// Returns whether a derived value is returned. The first of `derived` is never taken to be overwritten.
    fn scan(&mut self, statements: &[Syntax<'a>], mut derived: Derived<'a>) -> bool {
        let mut returned = false;
        for &statement in statements {
            if statement.own_nodes().any(|call| self.may_take_gradient(call) && derived.reaches(call)) {
                self.found = Gradient::Needed;
            }
            let hands_back =
                statement.kind() == "return_statement" || statement.own_nodes().any(|node| node.kind() == "yield");
            returned |= hands_back && statement.own_parts().any(|part| derived.reaches(part));
            if statement.kind() == "for_statement" {
                derived.follow(statement);
            }
            let stored = stores(statement).into_iter().filter(|store| derived.reaches(store.value));
            let stored: Vec<_> = stored.map(|store| store.target.tail().0).collect();
            derived.0.extend(stored);
            for assignment in statement.own_parts().filter(|part| part.kind() == "assignment") {
                self.assign(assignment, &mut derived);
            }
        }
        returned
    }

    fn assign(&mut self, assignment: Syntax<'a>, derived: &mut Derived<'a>) {
        let (Some(left), Some(right)) = (assignment.field("left"), assignment.field("right")) else { return };
        if derived.reaches(right) {
            let known = derived.0.len();
            derived.bind(left);
            let is_new_attribute = |name: &Piece| matches!(name, Piece::Attribute(_)) && *name != derived.0[0];
            self.attributes.extend(derived.0[known..].iter().copied().filter(is_new_attribute));
        } else if !assignment.ancestors().any(|around| around.kind() == "if_statement") {
            let holder = derived.0[0];
            derived.0.retain(|name| *name == holder || *name != Piece::Variable(left.text()));
        }
    }

    /// Whether a call takes a gradient, or is to a function of the user's that does.
    fn may_take_gradient(&self, call: Syntax<'a>) -> bool {
        takes_gradient(call) || call.called_name().is_some_and(|name| self.gradient_functions.contains(name))
    }

    /// Follows `derived` from `start` to the end of its function or notebook, round its loops, and into `callers`.
    fn scan_from(&mut self, start: Syntax<'a>, derived: Derived<'a>, callers: &[Site]) {
        let scope = start.scope();
        let mut after: Vec<_> =
            scope.own_statements().into_iter().filter(|statement| statement.start() > start.start()).collect();
        if !scope.is_function() {
            let later = self.program.0.iter().skip_while(|module| module.id != start.module.id).skip(1);
            after.extend(later.flat_map(|module| module.root().own_statements()));
        }
        let looped = start.outermost_loop().map(Syntax::own_statements).unwrap_or_default();
        if !(self.scan(&after, derived.clone()) | self.scan(&[&looped[..], &looped[..]].concat(), derived)) {
            return;
        }
        self.follow_result(scope, callers);
    }

    fn follow_result(&mut self, function: Syntax<'a>, callers: &[Site]) {
        let name = function.field("name").map(Syntax::text).unwrap_or_default();
        let call = callers.split_last().and_then(|(site, outer)| Some((self.program.statement(*site)?, outer)));
        let Some((statement, outer)) =
            call.filter(|(statement, _)| statement.own_nodes().any(|node| node.called_name() == Some(name)))
        else {
            self.found = self.found.max(Gradient::Unknown);
            return;
        };
        // The function's name stands for its result.
        let mut derived = Derived(vec![Piece::Variable(name), Piece::Attribute(name)]);
        if self.scan(&[statement], derived.clone()) {
            self.follow_result(statement.scope(), outer);
        }
        statement.own_parts().chain([statement]).for_each(|binding| derived.follow(binding));
        derived.0.extend(stores(statement).iter().map(|store| store.target.tail().0));
        if derived.0.len() > 2 {
            self.scan_from(statement, Derived(derived.0.split_off(2)), outer);
        }
    }
}

/// Whether `name` is bound in the function itself, as opposed to passed in or global.
pub fn is_local(function: Syntax, name: &str) -> bool {
    let statements = function.own_statements();
    let declared = |statement: &Syntax| {
        matches!(statement.kind(), "global_statement" | "nonlocal_statement")
            && statement.children().iter().any(|own| own.text() == name)
    };
    let assigned =
        statements.iter().flat_map(|statement| statement.own_parts()).filter(|part| part.kind() == "assignment");
    function.is_function()
        && !statements.iter().any(declared)
        && assigned
            .filter_map(|assignment| assignment.field("left"))
            .flat_map(targets)
            .any(|target| target.text() == name)
}

/// What becomes of the stored values. `callers` led to the store's function, outermost first, where that is known.
pub fn gradient_use<'a>(program: &Program<'a>, store: &Store<'a>, callers: &[Site]) -> Gradient {
    let holder = store.target.tail().0;
    let scope = store.statement.scope();
    let functions: Vec<_> = program.statements().filter(|statement| statement.is_function()).collect();
    let gradient_functions =
        (functions.iter().filter(|function| function.walk(|_| true).into_iter().any(takes_gradient)))
            .filter_map(|function| Some(function.field("name")?.text()))
            .collect();
    let mut follower = Follower { program, gradient_functions, found: Gradient::Unused, attributes: Vec::new() };
    follower.scan_from(store.statement, Derived(vec![holder]), callers);
    let shared = [vec![holder], std::mem::take(&mut follower.attributes)].concat();
    if matches!(holder, Piece::Variable(_)) && shared.len() > 1 {
        follower.found = follower.found.max(Gradient::Unknown);
    }
    if matches!(holder, Piece::Variable(name) if is_local(scope, name)) {
        return follower.found;
    }
    let shares_holder = |other: &Syntax| !matches!(holder, Piece::Variable(name) if is_local(*other, name));
    let modules = program.0.iter().map(|module| module.root()).filter(|_| scope.is_function());
    for other in functions.into_iter().chain(modules).filter(|other| *other != scope).filter(shares_holder) {
        if follower.scan(&other.own_statements(), Derived(shared.clone())) || !follower.attributes.is_empty() {
            follower.found = follower.found.max(Gradient::Unknown);
        }
    }
    follower.found
}
