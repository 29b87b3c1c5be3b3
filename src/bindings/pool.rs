//! Thread pools that survive `fork`.
//!
//! A forked child inherits a pool's queues but not its threads, so work sent to rayon's global
//! pool there waits for ever. Pools are therefore kept by process id, and a child makes its own.

use std::sync::{Arc, Mutex, PoisonError};

use pyo3::exceptions::PyRuntimeError;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// Pools of other sizes are dropped beyond this many, so that their threads do not pile up.
const KEPT_POOLS: usize = 4;
/// Waiting workers take up other tasks on the same stack, which can nest deeply.
const STACK_BYTES: usize = 16 << 20;

struct Pools {
    process: u32,
    recent: Vec<Arc<ThreadPool>>,
}

/// Locked only while the GIL is held, so never at the moment when Python forks.
static POOLS: Mutex<Pools> = Mutex::new(Pools { process: 0, recent: Vec::new() });

/// This process's pool of `threads` threads.
pub fn pool(_: Python<'_>, threads: usize) -> PyResult<Arc<ThreadPool>> {
    let mut pools = POOLS.lock().unwrap_or_else(PoisonError::into_inner);
    if pools.process != std::process::id() {
        // Dropping the parent's pools would signal threads that do not exist here.
        std::mem::forget(std::mem::take(&mut pools.recent));
        pools.process = std::process::id();
    }
    let pool = match pools.recent.iter().position(|pool| pool.current_num_threads() == threads) {
        Some(at) => pools.recent.remove(at),
        None => ThreadPoolBuilder::new()
            .num_threads(threads)
            .stack_size(STACK_BYTES)
            .thread_name(|index| format!("apg_rs-{index}"))
            .build()
            .map(Arc::new)
            .map_err(|error| {
                PyRuntimeError::new_err(format!("cannot start {threads} threads: {error}"))
            })?,
    };
    pools.recent.insert(0, Arc::clone(&pool));
    pools.recent.truncate(KEPT_POOLS);
    Ok(pool)
}
