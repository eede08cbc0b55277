//! Remedies that need the user's judgement.

use vramlens_semantic::Program;

use crate::finding::Fix;

/// For graphs that a later gradient needs.
pub fn gradient_per_batch(holder: &str) -> Fix {
    Fix::advice(format!(
        "Take the gradient of each batch inside the loop and add those up, instead of keeping {holder}: \
         (loss / len(batches)).backward(), or totals = [t + g for t, g in zip(totals, torch.autograd.grad(loss, params))]"
    ))
}

/// For a tensor that is changed in place after it is stored.
pub fn copy_after_writes(holder: &str) -> Fix {
    Fix::advice(format!(
        "The tensor is changed in place after it goes into {holder}. Store a copy of it once those changes are made"
    ))
}

/// For a state whose history a gradient is taken through.
pub fn truncate_history(holder: &str) -> Fix {
    Fix::advice(format!(
        "Gradients flow back through every earlier {holder}. If those of the latest steps are enough, \
         write {holder} = {holder}.detach() after each backward pass, and drop retain_graph=True"
    ))
}

/// For a short-lived peak; `in_hook` if a hook made it.
pub fn spike(program: &Program, in_hook: bool) -> Vec<Fix> {
    let watches = program
        .calls("watch")
        .any(|call| program.is_call_into(call, "wandb") || call.keyword("log_freq").or(call.keyword("log")).is_some());
    let lighter = "Have wandb.watch skip the gradients' histograms: log=None, or log=\"parameters\" on a part of the model. \
                   A higher log_freq makes the peak rarer, but no lower";
    vec![Fix::advice(match (in_hook, watches) {
        (true, true) => lighter,
        (true, false) => {
            "Have the hook work on pieces, as in for part in grad.flatten().split(2**20), or on a copy from .cpu()"
        }
        (false, _) => "Compute this in pieces, as in torch.cat([f(part) for part in x.split(1024)]), or in place",
    })]
}

/// For a peak that follows the size of the input.
pub fn variable_batch(program: &Program) -> Vec<Fix> {
    let sampler = match program.mentions("torch_geometric").next() {
        Some(_) => "DynamicBatchSampler(dataset, max_num=…, mode=\"edge\")",
        None => "a batch_sampler that counts tokens or pixels",
    };
    vec![
        Fix::advice(format!("Cap each batch by its total size instead of its number of samples, with {sampler}")),
        Fix::advice("Split a large batch, and call backward() on each part before one optimizer step"),
    ]
}

/// For an allocation that failed although the cache had as much free in pieces.
pub fn fragmentation() -> Vec<Fix> {
    vec![
        Fix::advice("Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True before the program starts"),
        Fix::advice("Pad inputs to a few fixed sizes, or run the largest first, so that freed blocks fit again"),
    ]
}

/// For source that takes too many steps to follow.
pub fn without_source() -> Fix {
    Fix::advice("Let go of the tensors once they are used. The code is too complex for vramlens to work out an edit")
}
