//! Where the walk starts: variables first, then what the interpreter and IPython keep, then libraries.

use std::rc::Rc;

use pyo3::prelude::*;
use pyo3::types::{PyDict, PyInt, PyString};
use vramlens_protocol::heap::{Edge, RetainerPath};

use super::search_cache::SearchCache;
use super::walk::{Extent, Heap, Root, Tier};
use crate::cpython::layout::Layout;
use crate::cpython::members::{named_items, text, whole_numbers};
use crate::cpython::objects::{Object, for_each_module, imported, instance_dict};
use crate::tracking::state;

/// How many references longer a path from `self` or a global may be, and still be preferred to one from a local.
/// Loop variables and arguments say little: `self.metrics['auc']` is better than `metric`.
const HEAD_START: usize = 5;
const INTERPRETERS: [&str; 8] = ["In", "Out", "_ih", "_oh", "_dh", "exit", "quit", "get_ipython"];

struct Variable<'py> {
    retainer: RetainerPath,
    value: Object<'py>,
    numbers: Rc<[(String, u64)]>,
}

#[derive(Default)]
pub struct Roots<'py> {
    preferred: Vec<Variable<'py>>,
    secondary: Vec<Variable<'py>>,
    of_library_calls: Vec<Variable<'py>>,
    library_holders: Vec<Variable<'py>>,
    modules: Option<Bound<'py, PyDict>>,
}

fn variable<'py>(path: Vec<String>, through: &[Edge], value: Object<'py>) -> Variable<'py> {
    Variable { retainer: RetainerPath { path, through: through.to_vec(), site: None }, value, numbers: Rc::default() }
}

impl<'py> Roots<'py> {
    /// `namespace` is that of a cell or script that has ended; otherwise the running frames count.
    pub fn gather(
        py: Python<'py>,
        heap: &mut Heap<'py>,
        namespace: Option<&Bound<'py, PyDict>>,
        cache: &mut SearchCache,
    ) -> PyResult<Self> {
        let mut roots = Self::default();
        let Some(sys) = imported(py, "sys")? else { return Ok(roots) };
        let modules = sys.getattr("modules")?.cast_into::<PyDict>()?;
        let mut namespaces: Vec<_> = namespace.into_iter().cloned().collect();
        if namespace.is_none()
            && let Some(layout) = state::with(|probe| probe.layout).flatten()
        {
            namespaces = roots.add_frames(&sys, layout)?;
        }
        let main = imported(py, "__main__")?.as_ref().and_then(instance_dict);
        namespaces.extend(main.clone());
        heap.user_modules.insert("__main__".to_owned());
        heap.boundaries.reserve(modules.len() * 2);
        for_each_module(&modules, |name, dict| {
            heap.boundaries.insert(dict.as_ptr().addr());
            // `multiprocessing` gives the main module a second name.
            let is_main = main.as_ref().is_some_and(|main| main.is(dict));
            if let Some(name) = (!is_main && cache.is_users(name, dict)).then(|| text(name)).flatten() {
                heap.user_modules.insert(name.clone());
                namespaces.retain(|namespace| !namespace.is(dict));
                let globals = named_items(dict).filter(|(name, _)| !name.starts_with("__"));
                let path = |global| vec![name.clone(), format!(".{global}")];
                roots.secondary.extend(globals.map(|(global, value)| variable(path(global), &[], value)));
            }
        });
        for (index, namespace) in namespaces.iter().enumerate() {
            heap.user_namespaces.insert(namespace.as_ptr().addr());
            if !namespaces[..index].iter().any(|earlier| earlier.is(namespace)) {
                roots.add_namespace(namespace)?;
            }
        }
        roots.add_errors(&sys)?;
        roots.add_signal_handlers(py)?;
        for [module, global] in &cache.library_holders {
            let globals = modules.get_item(module)?.as_ref().and_then(instance_dict);
            let value = globals.map(|globals| globals.get_item(global.trim_start_matches('.'))).transpose()?.flatten();
            let path = vec![module.clone(), global.clone()];
            roots.library_holders.extend(value.map(|value| variable(path, &[Edge::LibraryState], value)));
        }
        roots.modules = Some(modules);
        Ok(roots)
    }

    /// Returns the globals of the user's frames.
    fn add_frames(&mut self, sys: &Object<'py>, layout: Layout) -> PyResult<Vec<Bound<'py, PyDict>>> {
        let (py, mut namespaces) = (sys.py(), Vec::new());
        for frames in layout.all_stacks(sys)? {
            // What called the user's code, such as the kernel, holds none of its tensors.
            let outermost = frames.iter().rposition(state::is_user_code).map_or(0, |index| index + 1);
            for frame in &frames[..outermost] {
                let (is_users, facts) = (state::is_user_code(frame), layout.facts(frame));
                // From 3.13, the interpreter has frames of its own, whose code has not even a list of names.
                let has_variables = facts.is_function && (is_users || facts.filename.ends_with(".py"));
                let locals = if has_variables { layout.locals(py, frame)? } else { Vec::new() };
                let numbers: Rc<[_]> = whole_numbers(locals.iter()).collect();
                for (name, value) in locals.into_iter().filter(|(name, _)| !name.starts_with('.')) {
                    let (all, path, through) = match name.as_str() {
                        _ if !is_users => (
                            &mut self.of_library_calls,
                            vec![format!("{}()", facts.name), name],
                            &[Edge::LibraryCall][..],
                        ),
                        "self" => (&mut self.preferred, vec![name], &[][..]),
                        _ => (&mut self.secondary, vec![name], &[][..]),
                    };
                    all.push(Variable { numbers: numbers.clone(), ..variable(path, through, value) });
                }
                namespaces.extend(is_users.then(|| layout.globals(py, frame).cast_into().ok()).flatten());
            }
        }
        Ok(namespaces)
    }

    fn add_namespace(&mut self, namespace: &Bound<'py, PyDict>) -> PyResult<()> {
        let outputs = namespace.get_item("_oh")?.and_then(|outputs| outputs.cast_into::<PyDict>().ok());
        for (number, value) in outputs.iter().flatten().filter(|(number, _)| number.is_exact_instance_of::<PyInt>()) {
            let number: u64 = number.extract()?;
            let mut output = variable(vec!["Out".to_owned(), format!("[{number}]")], &[Edge::History], value);
            output.retainer.site = state::with(|probe| probe.ledger.displayed_at(number)).flatten();
            self.secondary.push(output);
        }
        // IPython adds a text for every cell that has run.
        let globals = namespace.iter().filter(|(_, value)| !value.is_exact_instance_of::<PyString>());
        let globals: Vec<_> = globals.filter_map(|(name, value)| Some((text(&name)?, value))).collect();
        let numbers: Rc<[_]> = whole_numbers(globals.iter()).collect();
        for (name, value) in globals {
            let is_blank = name.strip_prefix('_').is_some_and(|rest| rest.chars().all(|c| c == '_' || c.is_numeric()));
            // The user may have assigned to `_`.
            let is_history = |outputs: &Bound<PyDict>| name != "_" || outputs.iter().any(|(_, shown)| shown.is(&value));
            if is_blank && outputs.as_ref().is_some_and(is_history) {
                self.secondary.push(variable(vec![name], &[Edge::History], value));
            } else if !(name.starts_with("__") || outputs.is_some() && INTERPRETERS.contains(&name.as_str())) {
                self.preferred.push(Variable { numbers: numbers.clone(), ..variable(vec![name], &[], value) });
            }
        }
        Ok(())
    }

    fn add_errors(&mut self, sys: &Object<'py>) -> PyResult<()> {
        // From Python 3.13, a module runs Python code for an attribute that it lacks.
        let members = sys.getattr("__dict__")?.cast_into::<PyDict>()?;
        for name in ["last_traceback", "last_value"] {
            let path = vec!["sys".to_owned(), format!(".{name}")];
            self.secondary.extend(members.get_item(name)?.map(|kept| variable(path, &[Edge::LastError], kept)));
        }
        let handled = sys.call_method0("exc_info")?.get_item(1)?;
        let path = vec!["sys".to_owned(), ".exception()".to_owned()];
        self.of_library_calls.push(variable(path, &[Edge::Traceback, Edge::LibraryCall], handled));
        Ok(())
    }

    /// The interpreter keeps these where no object leads.
    fn add_signal_handlers(&mut self, py: Python<'py>) -> PyResult<()> {
        let Some(signal) = imported(py, "_signal")? else { return Ok(()) };
        for number in 1..signal.getattr("NSIG")?.extract::<i32>()? {
            let handler = signal.call_method1("getsignal", (number,))?;
            let path = vec!["signal".to_owned(), format!(".getsignal({number})")];
            self.library_holders.extend(handler.is_callable().then(|| variable(path, &[Edge::SignalTable], handler)));
        }
        Ok(())
    }

    /// Walks from the variables of everything that is running. Returns whether it got to the end in time.
    pub fn walk_variables(&mut self, heap: &mut Heap<'py>, deadline: u64) -> bool {
        let add = |heap: &mut Heap<'py>, variables: &[Variable<'py>], tier| {
            for Variable { retainer, value, numbers } in variables {
                heap.add_root(value, |node| Root { node, retainer: retainer.clone(), tier, numbers: numbers.clone() });
            }
        };
        add(heap, &std::mem::take(&mut self.preferred), Tier::User);
        heap.walk_levels(HEAD_START, deadline);
        add(heap, &std::mem::take(&mut self.secondary), Tier::User);
        // Outer calls first: inner ones have the same values under vaguer names.
        let of_calls = std::mem::take(&mut self.of_library_calls);
        for of_call in of_calls.chunk_by(|a, b| a.retainer.path[0] == b.retainer.path[0]).rev() {
            heap.walk(deadline);
            add(heap, of_call, Tier::LibraryCall);
        }
        heap.walk(deadline);
        add(heap, &std::mem::take(&mut self.library_holders), Tier::Elsewhere);
        heap.walk(deadline)
    }

    /// Walks on through libraries. Returns whether it got to the end in time.
    pub fn walk_libraries(&self, heap: &mut Heap<'py>, extent: Extent, deadline: u64) -> bool {
        let modules = self.modules.as_ref().filter(|_| heap.extent == Extent::Variables);
        heap.widen(extent);
        for (name, module) in modules.into_iter().flat_map(named_items) {
            let retainer = RetainerPath { path: vec![name], through: vec![Edge::LibraryState], site: None };
            heap.add_root(&module, |node| Root { node, retainer, tier: Tier::Elsewhere, numbers: Rc::default() });
        }
        if extent == Extent::All && heap.walk(deadline) {
            heap.cross_boundaries();
        }
        heap.walk(deadline)
    }
}
