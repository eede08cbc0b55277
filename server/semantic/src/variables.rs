//! Resolves variables, imports and aliases. An answer holds on every way through the code, or there is none.

use std::path::Path;
use std::rc::Rc;

use vramlens_protocol::probe::Origin;

use crate::binding::Binding;
use crate::imports::{imported_as, imported_names};
use crate::program::{Program, each};
use crate::scopes::{Declared, binds, declared, enclosing, is_in_class_body, is_of_variable};
use crate::syntax::{Field, Module, NodeKind, Syntax};

/// Decorators that pass arguments and results through.
const GRADIENT_MODES: [&str; 3] = ["torch.no_grad", "torch.inference_mode", "torch.enable_grad"];

impl<'a> Program<'a> {
    /// A file, or all the cells of a notebook.
    pub(crate) fn sharing_globals(&self, module: &'a Module) -> impl Iterator<Item = &'a Module> {
        self.modules.iter().copied().filter(move |other| other.id == module.id || other.is_cell() && module.is_cell())
    }

    /// The scope whose variable this is; `None` for a global.
    fn home(&self, name: Syntax<'a>) -> Option<Syntax<'a>> {
        self.memos.home.get(name, || {
            let scopes = std::iter::successors(enclosing(name), |scope| enclosing(*scope));
            let mut all =
                scopes.map(|it| (it, self.memos.declared.get((name.text(), it), || declared(name.text(), it))));
            let (scope, declared) = all.find(|(_, declared)| *declared != Declared::Outside)?;
            (declared == Declared::Own).then_some(scope)
        })
    }

    /// The function whose variable this is, or that it is confined to a part of; `None` for a global.
    pub fn owner(&self, variable: Syntax<'a>) -> Option<Syntax<'a>> {
        let home = self.home(variable)?;
        Some(if home.is_function() { home } else { home.scope() }).filter(|it| it.is_function())
    }

    /// Whether a function has a variable of that name that is neither passed in nor global.
    pub fn is_local(&self, function: Syntax<'a>, name: &str) -> bool {
        let is_own = |mention: Syntax<'a>| {
            Binding::of(mention).is_some_and(|it| it.by.kind() == NodeKind::Assignment)
                && self.home(mention) == Some(function)
        };
        function.is_function() && function.mentions(name).any(is_own)
    }

    /// Every mention of the same variable.
    pub(crate) fn same(&self, name: Syntax<'a>) -> Rc<[Syntax<'a>]> {
        let scope = self.home(name);
        self.memos.same.get((name.text(), scope.unwrap_or(name.module.root())), || {
            let regions =
                scope.map_or_else(|| self.sharing_globals(name.module).map(Module::root).collect(), |it| vec![it]);
            let mentions = regions.into_iter().flat_map(|region| region.mentions(name.text()));
            mentions.filter(|it| is_of_variable(*it) && self.home(*it) == scope).collect()
        })
    }

    pub(crate) fn assignments(&self, name: Syntax<'a>) -> Vec<Syntax<'a>> {
        let all = self.same(name);
        let find = || all.iter().copied().filter(|it| binds(*it)).collect();
        all.first().into_iter().flat_map(|first| each(self.memos.assignments.get(*first, find))).collect()
    }

    /// The mentions that read a variable, which the target of `+=` does too.
    pub(crate) fn readers(&self, name: Syntax<'a>) -> Vec<Syntax<'a>> {
        let is_augmented = |it: Syntax| it.parent().is_some_and(|by| by.kind() == NodeKind::AugmentedAssignment);
        self.same(name).iter().copied().filter(|it| !binds(*it) || is_augmented(*it)).collect()
    }

    /// The latest assignment that has surely run before a read.
    pub(crate) fn last_assignment(&self, read: Syntax<'a>) -> Option<Syntax<'a>> {
        let has_run = |target: &Syntax<'a>| {
            let (statement, by) = (target.statement(), Binding::of(*target).map(|it| it.by.kind()));
            is_beside(*target, read)
                && match by {
                    Some(NodeKind::Assignment) => {
                        statement.precedes(read) && statement.parent().is_some_and(|block| block.contains(read))
                    }
                    Some(NodeKind::ForStatement) => statement.body().is_some_and(|body| body.contains(read)),
                    _ => false,
                }
        };
        self.assignments(read).into_iter().rfind(has_run).filter(|_| !read.is_deferred())
    }

    /// The assignments whose value a read may get.
    pub(crate) fn reaching(&self, read: Syntax<'a>) -> Vec<Syntax<'a>> {
        each(self.memos.reaching.get(read, || self.find_reaching(read).into())).collect()
    }

    fn find_reaching(&self, read: Syntax<'a>) -> Vec<Syntax<'a>> {
        let mut all = self.assignments(read);
        if let Some(last) = self.last_assignment(read) {
            let repeated = read.ancestors().filter(|around| around.is_loop() && !around.contains(last)).last();
            all.retain(|other| {
                let is_pending = || Binding::of(*other).and_then(Binding::value).is_some_and(|it| it.contains(read));
                let is_between = !other.precedes(last) && other.precedes(read) && !is_pending();
                !is_beside(*other, read) || is_between || repeated.is_some_and(|around| around.contains(*other))
            });
        }
        all
    }

    /// Whether no other file or cell can read a variable.
    pub(crate) fn is_private_variable(&self, name: Syntax<'a>) -> bool {
        let module = name.module;
        let stem = match &module.origin {
            Origin::File(path) => Path::new(path).file_stem().and_then(|stem| stem.to_str()),
            Origin::Cell(_) => None,
        };
        let imports_it =
            |other: &&Module| other.id != module.id && imported_names(&other.text).any(|it| Some(it) == stem);
        let find = || module.is_imported || stem == Some("__init__") || self.modules.iter().any(imports_it);
        let is_imported = || self.memos.is_imported.get(module.id, find);
        !is_in_class_body(name) && (self.home(name).is_some() || !module.is_cell() && !is_imported())
    }

    /// What a dotted name is, through imports and aliases: `torch.nn.Linear`, or `len` for a built-in.
    pub(crate) fn full_name(&self, expression: Syntax<'a>) -> Option<String> {
        self.full_name_within(expression, 8)
    }

    /// The same for only what is imported.
    pub fn qualified(&self, expression: Syntax<'a>) -> Option<String> {
        self.memos.qualified.get(expression, || self.find_qualified(expression))
    }

    fn find_qualified(&self, expression: Syntax<'a>) -> Option<String> {
        let imports = self.assignments(expression.base()).into_iter().find_map(imported_as);
        match imports {
            // Of the imports in a `try` and its `except`, the first is the likelier.
            Some(imported) => {
                let rest = expression.text().strip_prefix(expression.base().spelling())?;
                (!rest.contains(['(', '['])).then(|| imported + rest)
            }
            None => self
                .full_name(expression)
                .filter(|full| full.split('.').next() != Some(expression.base().text()) && full.contains('.')),
        }
    }

    fn full_name_within(&self, expression: Syntax<'a>, depth: u8) -> Option<String> {
        let inner = |inner| self.full_name_within(inner, depth.checked_sub(1)?);
        match expression.kind() {
            NodeKind::Attribute => Some(format!("{}.{}", inner(expression.object()?)?, expression.name())),
            NodeKind::Identifier => {
                let alias =
                    |target| inner(Binding::of(target).filter(|it| it.by.kind() == NodeKind::Assignment)?.value()?);
                let mut names =
                    self.assignments(expression).into_iter().map(|it| imported_as(it).or_else(|| alias(it)));
                let first = names.next().unwrap_or(Some(expression.text().to_owned()));
                first.filter(|first| names.all(|other| other.as_ref() == Some(first)))
            }
            _ => None,
        }
    }

    /// The one `def` or `class` that a name stands for.
    pub(crate) fn definition(&self, name: Syntax<'a>) -> Option<Syntax<'a>> {
        let [only] = self.assignments(Some(name).filter(|name| name.kind() == NodeKind::Identifier)?)[..] else {
            return None;
        };
        only.parent().filter(|it| it.is_definition() && self.is_plain_definition(*it))
    }

    /// Whether a call gives what the body returns.
    pub(crate) fn is_plain_definition(&self, definition: Syntax<'a>) -> bool {
        let sets_mode = |applied: Syntax<'a>| {
            let name = self.full_name(applied.called().unwrap_or(applied));
            name.is_some_and(|name| GRADIENT_MODES.contains(&name.as_str()))
        };
        definition.decorators().into_iter().flat_map(Syntax::own_parts).all(sets_mode)
            && !definition.text().starts_with("async")
            && !definition.descendants().any(|node| node.kind() == NodeKind::Yield && node.scope() == definition)
    }

    /// The calls of a function, if it has some and there can be no others.
    pub(crate) fn all_calls(&self, function: Syntax<'a>) -> Option<Vec<Syntax<'a>>> {
        let name = function.field(Field::Name).filter(|_| function.is_function() && !function.is_method())?;
        let is_closed = self.definition(name) == Some(function) && self.is_private_variable(name);
        let calls: Vec<_> = self.readers(name).into_iter().map(Syntax::as_callee).collect::<Option<_>>()?;
        (is_closed && !calls.is_empty()).then_some(calls)
    }

    /// Each parameter with its argument, unless `*` or `**` makes that uncertain.
    pub(crate) fn all_passed(&self, call: Syntax<'a>, function: Syntax<'a>) -> Option<Vec<(Syntax<'a>, Syntax<'a>)>> {
        let has_splat = function.field(Field::Parameters)?.descendants().any(|part| part.kind().is_splat_pattern());
        let has_self = function.parameters().iter().any(|parameter| matches!(parameter.text(), "self" | "cls"));
        let pairs = self.passed(call, function);
        (!has_splat && !has_self && pairs.len() == call.arguments().len()).then_some(pairs)
    }

    /// Everything that a parameter can be given.
    pub(crate) fn all_arguments(&self, parameter: Syntax<'a>) -> Option<Vec<Syntax<'a>>> {
        let function = enclosing(parameter)?;
        let argument = |call| {
            let given = self.all_passed(call, function)?.into_iter().find(|(filled, _)| *filled == parameter);
            given.map(|(_, argument)| argument).or_else(|| parameter.parent()?.value())
        };
        self.all_calls(function)?.into_iter().map(argument).collect()
    }
}

/// Whether a target is in the code that a read is in, and not in a function or class apart from it.
fn is_beside(target: Syntax, read: Syntax) -> bool {
    target.scope() == read.scope() && !is_in_class_body(target)
}
