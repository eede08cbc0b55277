//! Puts the simulator in the place of NVIDIA's libraries, for this process and all that it starts.

use std::ffi::OsString;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::{env, fs};

use anyhow::{Result, ensure};

use super::plan::Plan;
use crate::installation::{self, prepended};
use crate::os::namespaces::SingleThreaded;

const PREFIX: &str = "VRAMLENS_SIM_";
const DRIVER: &str = "libcuda.so.1";
/// Libraries that would retry for minutes are told that there is no network, and PyTorch that there is no compiler.
const SWITCHES: [(&str, &str); 5] = [
    ("HF_HUB_OFFLINE", "1"),
    ("HF_DATASETS_OFFLINE", "1"),
    ("USE_HUB_KERNELS", "NO"),
    ("WANDB_MODE", "disabled"),
    ("TORCHDYNAMO_DISABLE", "1"),
];

/// A larger card is taken for an H100, as measured in training: its context grows with its many multiprocessors.
const LARGEST_SMALL_CARD: u64 = 48 << 30;
const H100_CONTEXT_MIB: &str = "760";
/// What PyTorch gives cuBLAS there for each thread, unless the user has set it.
const H100_WORKSPACE: (&str, &str) = ("CUBLAS_WORKSPACE_CONFIG", ":4096:8");

pub fn library() -> Result<PathBuf> {
    let library = installation::bootstrap_folder()?.with_file_name("_simulator.abi3.so");
    ensure!(library.is_file(), "{} is missing: install vramlens again", library.display());
    Ok(library)
}

pub struct Card(PathBuf);

impl Card {
    pub fn install(
        folder: PathBuf,
        library: &Path,
        memory: u64,
        plan: &Plan,
        process: &SingleThreaded,
    ) -> Result<Card> {
        fs::create_dir(&folder)?;
        // They are asked for by these names, and `LD_PRELOAD` cannot take a path with a space.
        for name in [DRIVER, "libnvidia-ml.so.1"] {
            symlink(library, folder.join(name))?;
        }
        let inherited = env::vars_os().map(|(name, _)| name).filter(|name| name.to_string_lossy().starts_with(PREFIX));
        inherited.chain(["CUDA_VISIBLE_DEVICES".into()]).for_each(|name| process.set_variable(name, None));
        let set = |name: &str, value: OsString| process.set_variable(name, Some(&value));
        set("LD_PRELOAD", prepended(folder.join(DRIVER).into(), "LD_PRELOAD"));
        set("LD_LIBRARY_PATH", prepended(folder.clone().into(), "LD_LIBRARY_PATH"));
        SWITCHES.into_iter().for_each(|(name, value)| set(name, value.into()));
        set("VRAMLENS_SIM_DIR", folder.clone().into());
        set("VRAMLENS_SIM_BYTES", memory.to_string().into());
        set("VRAMLENS_SIM_PLAN", serde_json::to_string(plan)?.into());
        if memory > LARGEST_SMALL_CARD {
            let (name, workspace) = H100_WORKSPACE;
            set(name, env::var_os(name).unwrap_or(workspace.into()));
            set("VRAMLENS_SIM_CONTEXT_MIB", H100_CONTEXT_MIB.into());
        }
        plan.trial.iter().for_each(|_| set("VRAMLENS_SIM_UNLIMITED", "1".into()));
        Ok(Card(folder))
    }

    pub fn folder(&self) -> &Path {
        &self.0
    }
}
