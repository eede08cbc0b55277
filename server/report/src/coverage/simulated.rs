//! What a simulated run did not get to, and what the simulated GPU does not do.

use std::collections::BTreeSet;

use vramlens_analysis::thresholds::MIN_ITERATIONS;
use vramlens_protocol::simulation::{Facts, Stop, Unsimulated};
use vramlens_protocol::size::size;

use super::kinds::{
    ENDLESS_LOOP, ESTIMATED, FEW_STEPS, GROWTH_UNDECIDED, NO_NETWORK, NOT_SIMULATED, ONE_PROCESS, ONE_STEP,
    OVERCOUNTED, STOPPED, UNCOUNTED,
};
use super::{Coverage, Unseen};
use crate::json::place;
use crate::name::place_label;
use crate::process::Process;
use crate::text::count;

const LACKS_DOWNLOAD: &str = "The program tried to reach the network, which a simulated run does not have. If a \
    model or a data set is not downloaded yet, download it first, for example by starting the program once by itself.";

pub fn of_run(all: &[Facts]) -> Coverage {
    let mut coverage = Coverage::default();
    if all.iter().any(|facts| facts.lacks_download) {
        coverage.add(Unseen::because(NO_NETWORK, "the program tried to reach the network").worded(LACKS_DOWNLOAD));
    }
    if let Some(asked) = all.iter().filter_map(|facts| facts.processes_asked).max() {
        let reason = format!(
            "the launcher was asked for {asked} processes and started one, as there is one simulated GPU; on {asked} \
             GPUs each would also keep what it exchanges with the others, or only its share of the model"
        );
        coverage.add(Unseen::because(ONE_PROCESS, reason));
    }
    coverage.extend(all.iter().find_map(stop));
    coverage.extend(all.iter().filter_map(too_few_steps));
    let used: BTreeSet<_> = all.iter().flat_map(|facts| facts.unsimulated.iter().copied()).collect();
    let workspace = all.iter().map(|facts| facts.workspace_bytes).max().unwrap_or(0);
    coverage.extend(used.into_iter().filter_map(|feature| unsimulated(feature, workspace)));
    let libraries: BTreeSet<_> = all.iter().flat_map(|facts| &facts.kernel_libraries).map(String::as_str).collect();
    if !libraries.is_empty() {
        let reason = format!(
            "the custom kernels of {} did nothing. Their tensors are counted; what their results decide is not",
            Vec::from_iter(libraries).join(", ")
        );
        coverage.add(Unseen::because(UNCOUNTED, reason));
    }
    coverage
}

fn stop(facts: &Facts) -> Option<Unseen> {
    let [steps, calls] = [count(facts.steps, "optimizer step"), count(facts.calls, "call")];
    let (kind, how) = match facts.stopped? {
        Stop::Steps => (STOPPED, format!("{steps}, so what comes later, such as evaluation, was not seen")),
        Stop::Calls => (STOPPED, format!("{calls} of the model. No optimizer was seen")),
        Stop::Endless => (ENDLESS_LOOP, format!("{steps}, in a loop that does not seem to end on zeros")),
    };
    Some(Unseen::because(kind, format!("the run was stopped after {how}")))
}

fn too_few_steps(facts: &Facts) -> Option<Unseen> {
    match facts.stopped? {
        Stop::Steps if facts.steps < 2 => {
            Some(Unseen::because(ONE_STEP, "an optimizer's state adds to the peak only from its second step"))
        }
        Stop::Steps | Stop::Calls if facts.steps.max(facts.calls) < MIN_ITERATIONS => {
            Some(Unseen::because(FEW_STEPS, format!("a leak needs {MIN_ITERATIONS} steps to show")))
        }
        _ => None,
    }
}

/// Holders that are a leak unless the loop around theirs empties them, which the run was stopped too early to show.
pub fn undecided_growth(process: &Process) -> Vec<Unseen> {
    let all = if process.session.status.is_stopped { process.session.undecided() } else { BTreeSet::new() };
    let undecided = all.into_iter().filter_map(|(site, holder)| {
        let place = place(&|source| process.name(source), site)?;
        let holder = holder.map_or("memory".to_owned(), |name| format!("`{name}`"));
        let reason = format!(
            "{holder} was still growing at {} when the run was stopped; only more --steps can show whether the loop \
             around lets go of it",
            place_label(&place)
        );
        Some(Unseen::because(GROWTH_UNDECIDED, reason).at(Some(place)))
    });
    undecided.collect()
}

fn unsimulated(feature: Unsimulated, workspace: u64) -> Option<Unseen> {
    // The call raises, so a program that goes on has left out some of its work.
    let refused = |what: &str| (NOT_SIMULATED, format!("the program uses {what}, which cannot be simulated"));
    let (kind, reason) = match feature {
        Unsimulated::Cudnn => {
            let message = format!(
                "cuDNN's workspaces are estimated; the largest is {}. A real card may take several times that while it \
                 has room, and picks a slower algorithm that needs less when it has not.",
                size(workspace)
            );
            return Some(Unseen::because(ESTIMATED, "cuDNN's workspaces are estimated").worded(message));
        }
        Unsimulated::Cufft => {
            let message = "cuFFT's workspaces are not counted. Each can be several times its input.";
            return Some(Unseen::because(UNCOUNTED, "cuFFT's workspaces are not counted").worded(message));
        }
        Unsimulated::Compile => {
            let reason = "`torch.compile` was left out, so these are the figures without it. Compiled code usually \
                needs less, but its tuning can add 256 MiB, and CUDA graphs can add a step's activations";
            (ESTIMATED, reason.to_owned())
        }
        Unsimulated::Triton => {
            (UNCOUNTED, "Triton's kernels did nothing. Their tensors are counted; tuning them can add 256 MiB".into())
        }
        Unsimulated::HubKernels => {
            let reason =
                "Transformers ran without the kernels that it can fetch from the Hub. With them it may need less";
            (OVERCOUNTED, reason.to_owned())
        }
        Unsimulated::Nccl => {
            let (kind, reason) = refused("NCCL");
            (kind, reason + ". Run it as one process, with the batch that one GPU gets")
        }
        Unsimulated::CudaGraphs => refused("CUDA graphs"),
        Unsimulated::AsyncAllocator => refused("the cudaMallocAsync allocator"),
        Unsimulated::ManagedMemory => refused("managed memory"),
        Unsimulated::Cusolver => refused("cuSOLVER, for linear algebra"),
        Unsimulated::Cusparse => refused("cuSPARSE, for sparse matrices"),
        Unsimulated::Unknown => return None,
    };
    Some(Unseen::because(kind, reason))
}
