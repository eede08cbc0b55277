//! Takes in what the program's objects say of its blocks: which are parameters, gradients and state, and whose.

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use vramlens_protocol::split::MemoryKind;

use crate::form::Form;
use crate::ids::ModuleId;
use crate::ledger::Ledger;
use crate::names::ModuleName;

const MAX_VARIABLES: usize = 4096;

#[derive(Default, Serialize, Deserialize)]
pub struct Labels {
    /// Each comes after its parent.
    pub modules: Vec<FoundModule>,
    pub tensors: Vec<FoundTensor>,
    /// Each with the address of its block. The better names come first.
    pub variables: Vec<(String, usize, Form)>,
}

#[derive(Serialize, Deserialize)]
pub struct FoundModule {
    pub address: usize,
    /// An index, as is a tensor's module.
    pub parent: Option<usize>,
    pub name: String,
    pub class: String,
}

#[derive(Serialize, Deserialize)]
pub struct FoundTensor {
    /// Of its block.
    pub address: usize,
    pub form: Form,
    pub kind: MemoryKind,
    pub module: Option<usize>,
}

impl Ledger {
    /// Whether labels should be looked for soon. Each wish is told once.
    pub fn take_label_wish(&mut self) -> bool {
        std::mem::take(&mut self.labelling.is_due)
    }

    pub fn lacks_labels(&self) -> bool {
        self.labelling.has_new_peak
    }

    pub fn add_labels(&mut self, labels: Labels) {
        let (known, mut ids) = (self.names.modules.len(), Vec::<ModuleId>::new());
        self.names.by_address.retain(|_, module| module.is_some());
        for FoundModule { address, parent, name, class } in labels.modules {
            ids.push(self.names.module(ModuleName { parent: parent.map(|parent| ids[parent]), name, class }));
            self.names.by_address.insert(address, ids.last().copied());
        }
        let of_blocks = self.blocks.values_mut().map(|block| &mut block.tag);
        for tag in of_blocks.chain(self.tops.lives_mut().map(|life| &mut life.tag)) {
            let modules = std::mem::take(&mut tag.detail.modules);
            if modules[0] != 0 && tag.module.is_none() {
                self.names.by_address.entry(modules[0]).or_default();
                tag.module = self.names.running(modules).unwrap_or_default();
            }
        }
        self.label_tensors(&labels.tensors, &ids);
        self.label_variables(labels.variables);
        self.labelling.note_pass(self.names.modules.len() > known);
        self.tops.all.iter_mut().for_each(|top| top.has_news = true);
    }

    fn label_tensors(&mut self, tensors: &[FoundTensor], ids: &[ModuleId]) {
        let (mut claims, mut gradients) = (FxHashMap::default(), Vec::new());
        for tensor in tensors {
            let Some(block) = self.blocks.get_mut(&tensor.address) else { continue };
            let module = tensor.module.map(|index| ids[index]);
            // Several modules' tensors may be views of one flat buffer.
            let share = |(kind, first): &mut (_, _)| (*kind, *first) = (*kind, self.names.around(*first, module));
            let (kind, module) = *claims.entry(tensor.address).and_modify(share).or_insert((tensor.kind, module));
            (block.tag.kind, block.tag.module) = (Some(kind), module);
            if block.tag.detail.form.shape().is_none() {
                block.tag.detail.form = tensor.form;
            }
            if kind == MemoryKind::Gradients {
                gradients.extend(tensor.form.elements().map(|elements| (block.event, elements, module)));
            }
        }
        if !gradients.is_empty() {
            gradients.sort_unstable();
            self.names.gradient_order = gradients.into_iter().map(|(_, elements, module)| (elements, module)).collect();
        }
    }

    fn label_variables(&mut self, variables: Vec<(String, usize, Form)>) {
        if self.names.variables.len() > MAX_VARIABLES {
            self.names.variables.clear();
        }
        for (name, address, form) in variables.into_iter().rev() {
            let Some(block) = self.blocks.get_mut(&address).filter(|block| block.tag.kind.is_none()) else { continue };
            let own = &mut block.tag.detail.form;
            // Its elements take a byte at least, and eight at most.
            if own.shape().is_none() && form.elements().is_some_and(|count| count.saturating_mul(8) >= block.size) {
                *own = form;
            }
            if (own.elements(), own.dtype()) == (form.elements(), form.dtype()) {
                let is_flattened = own.shape().map(<[_]>::len) < form.shape().map(<[_]>::len);
                let form = if is_flattened { form } else { *own };
                self.names.variables.insert(block.tag.maker(), (name, form));
            }
        }
    }
}
