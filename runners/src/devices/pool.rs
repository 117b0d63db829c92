//! Leases identical GPUs to cases. Each GPU has at most one lease across all threads, runs and
//! users of the host.

use std::collections::VecDeque;
use std::ffi::OsString;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::{fmt, thread};

use dbgtest_core::arch::Arch;
use dbgtest_core::deadline::Deadline;
use dbgtest_core::device::{Device, DeviceKind, Lease};
use dbgtest_core::features::Features;
use dbgtest_core::runner::Capability;
use dbgtest_core::session::{Result, SessionError};

use super::Vendor;
use super::gpu::Gpu;
use super::lock::{GpuLock, LockGuard, LockTable};
use super::virtual_devices::SharedLease;

/// The GPUs of one architecture.
#[derive(Debug)]
pub struct GpuPool {
    vendor: Vendor,
    kind: DeviceKind,
    fingerprint: String,
    allocator: Arc<GpuAllocator>,
}

#[derive(Debug)]
struct GpuAllocator {
    gpus: Vec<Gpu>,
    /// The lock of each GPU, indexed like `gpus`.
    locks: Vec<Arc<GpuLock>>,
    state: Mutex<AllocationState>,
}

#[derive(Debug)]
struct AllocationState {
    /// The status of each GPU, indexed like `GpuAllocator::gpus`.
    statuses: Vec<GpuStatus>,
    requests: VecDeque<LeaseRequest>,
    /// The number of calls of [`Device::predict_environment`], which cycles through the GPUs.
    prediction_count: usize,
    /// Reset to `None` after the first call.
    wait_listener: Option<WaitListener>,
}

struct WaitListener(Box<dyn FnOnce(&str) + Send>);

impl fmt::Debug for WaitListener {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("WaitListener")
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum GpuStatus {
    Idle,
    /// The GPU is leased, or a thread is waiting for the GPU's lock.
    Busy,
    /// The GPU is removed from the pool. Messages append `reason` to the GPU's name.
    Disabled {
        reason: String,
    },
}

impl GpuStatus {
    fn is_disabled(&self) -> bool {
        matches!(self, Self::Disabled { .. })
    }
}

/// A case's pending request for a GPU. Dropping the request closes the pipe, which wakes the case.
#[derive(Debug)]
struct LeaseRequest {
    /// The environment of the preferred GPU.
    preferred_environment: Vec<(OsString, OsString)>,
    lease_sender: mpsc::Sender<GpuLease>,
    _wakeup_writer: PipeWriter,
}

#[derive(Debug)]
struct GpuLease {
    allocator: Arc<GpuAllocator>,
    gpu_index: usize,
    lock_guard: Option<LockGuard>,
}

impl GpuPool {
    /// Creates a pool of `gpus`, which must not be empty.
    pub(super) fn new(
        vendor: Vendor,
        gpus: Vec<Gpu>,
        system_fingerprint: &str,
        lock_table: &mut LockTable,
    ) -> Self {
        let locks = gpus
            .iter()
            .map(|gpu| lock_table.get_or_create_lock(gpu.lock_name.as_deref().unwrap_or_default()))
            .collect();
        let state = Mutex::new(AllocationState {
            statuses: vec![GpuStatus::Idle; gpus.len()],
            requests: VecDeque::new(),
            prediction_count: 0,
            wait_listener: None,
        });
        Self {
            vendor,
            kind: DeviceKind::Gpu(gpus[0].arch.clone()),
            fingerprint: format!("{system_fingerprint} {gpus:?}"),
            allocator: Arc::new(GpuAllocator { gpus, locks, state }),
        }
    }

    /// Registers `listener`, which receives a message the first time that a case waits because
    /// other processes have locked every GPU.
    pub fn set_wait_listener(&self, listener: Box<dyn FnOnce(&str) + Send>) {
        self.allocator.lock_state().wait_listener = Some(WaitListener(listener));
    }

    /// Returns the display name of each GPU.
    pub fn get_gpu_names(&self) -> impl Iterator<Item = &str> {
        self.allocator.gpus.iter().map(|gpu| gpu.name.as_str())
    }

    /// Returns the GPU that the launcher provides for each command, if the pool has such a GPU.
    fn find_launcher_gpu(&self) -> Option<&Gpu> {
        let gpus = &self.allocator.gpus;
        gpus.iter().find(|gpu| gpu.lock_name.is_none())
    }
}

impl Device for GpuPool {
    fn kind(&self) -> &DeviceKind {
        &self.kind
    }

    fn get_features(&self) -> Features {
        self.allocator.gpus[0].features.clone()
    }

    fn get_fingerprint(&self) -> String {
        self.fingerprint.clone()
    }

    fn get_unsupported_reason(&self, capability: Capability) -> Option<String> {
        if capability != Capability::Attach || self.find_launcher_gpu().is_none() {
            return None;
        }
        let reason = "the GPU is accessible only through --launcher, and `start` runs the program without \
                      the launcher";
        Some(reason.into())
    }

    fn can_run(&self, arch: &Arch, test_environment: &[(String, String)]) -> bool {
        let gpu = &self.allocator.gpus[0];
        let has_conflict =
            |feature| (self.vendor.has_feature_conflict)(&gpu.features, feature, test_environment);
        arch.runs_on(&gpu.arch) && !arch.target_features().any(has_conflict)
    }

    fn predict_environment(&self) -> Option<Vec<(OsString, OsString)>> {
        if self.find_launcher_gpu().is_some() {
            return None;
        }
        let mut state = self.allocator.lock_state();
        let gpus = &self.allocator.gpus;
        for _ in gpus {
            let gpu_index = state.prediction_count % gpus.len();
            state.prediction_count += 1;
            if !state.statuses[gpu_index].is_disabled() {
                return Some(gpus[gpu_index].environment.clone());
            }
        }
        None
    }

    fn acquire_lease(&self, deadline: &Deadline) -> Result<Box<dyn Lease>> {
        self.acquire_preferred_lease(&[], deadline)
    }

    fn acquire_preferred_lease(
        &self,
        environment: &[(OsString, OsString)],
        deadline: &Deadline,
    ) -> Result<Box<dyn Lease>> {
        if let Some(gpu) = self.find_launcher_gpu() {
            return Ok(Box::new(SharedLease(gpu.environment.clone())));
        }
        let (wakeup_reader, wakeup_writer) = io::pipe()?;
        let (lease_sender, lease_receiver) = mpsc::channel();
        self.allocator.update_state(|state| {
            state.requests.push_back(LeaseRequest {
                preferred_environment: environment.to_vec(),
                lease_sender,
                _wakeup_writer: wakeup_writer,
            });
        });
        deadline.wait_until_readable(&[wakeup_reader.as_fd()])?;
        match lease_receiver.try_recv() {
            Ok(lease) => Ok(Box::new(lease)),
            Err(_) => Err(SessionError::Launch(format!(
                "no usable {} GPU remains: {}",
                self.kind.name(),
                self.allocator.describe_disabled_gpus()
            ))),
        }
    }
}

impl GpuAllocator {
    /// Applies `update`, then starts to lock every idle GPU if a request is pending.
    fn update_state(self: &Arc<Self>, update: impl FnOnce(&mut AllocationState)) {
        let mut state = self.lock_state();
        update(&mut state);
        if state.requests.is_empty() {
            return;
        }
        for (gpu_index, status) in state.statuses.iter_mut().enumerate() {
            if *status != GpuStatus::Idle {
                continue;
            }
            // A wait for a file lock has no timeout, so a detached thread performs the wait.
            let allocator = Arc::clone(self);
            *status = match thread::Builder::new().spawn(move || allocator.acquire_gpu(gpu_index)) {
                Ok(_) => GpuStatus::Busy,
                Err(error) => GpuStatus::Disabled {
                    reason: format!("cannot be locked, because thread creation failed: {error}"),
                },
            };
        }
        if state.statuses.iter().all(GpuStatus::is_disabled) {
            state.requests.clear();
        } else if let Some(message) = self.describe_contention(&state.statuses)
            && let Some(WaitListener(listener)) = state.wait_listener.take()
        {
            listener(&message);
        }
    }

    /// Returns a message that names each enabled GPU and its lock file, if other processes have
    /// locked every enabled GPU.
    fn describe_contention(&self, statuses: &[GpuStatus]) -> Option<String> {
        let mut descriptions = Vec::new();
        for ((gpu, lock), status) in self.gpus.iter().zip(&self.locks).zip(statuses) {
            if status.is_disabled() {
                continue;
            }
            if !lock.is_contended() {
                return None;
            }
            descriptions.push(format!("{} (lock file {})", gpu.name, lock.path.display()));
        }
        Some(format!(
            "waiting for another process to release {}",
            descriptions.join(" or ")
        ))
    }

    /// Blocks until the GPU at `gpu_index` is locked, then leases the GPU to a request.
    fn acquire_gpu(self: Arc<Self>, gpu_index: usize) {
        let lock = &self.locks[gpu_index];
        match lock.acquire_guard(|| self.update_state(|_| {})) {
            Ok(lock_guard) => {
                let lease = GpuLease {
                    allocator: Arc::clone(&self),
                    gpu_index,
                    lock_guard: Some(lock_guard),
                };
                // Dropping `lease` locks the state, so the state must be unlocked before the send.
                let request = self.take_request(gpu_index);
                if let Some(request) = request {
                    // If the case has timed out, dropping `lease` frees the GPU for the next case.
                    let _ = request.lease_sender.send(lease);
                }
            }
            Err(error) => {
                let reason = format!(
                    "cannot be locked at {} ({error}); set DBGTEST_LOCK_DIR to a directory that \
                     every user of the GPU can write",
                    lock.path.display()
                );
                self.update_state(|state| {
                    state.statuses[gpu_index] = GpuStatus::Disabled { reason };
                });
            }
        }
    }

    /// Removes the oldest request that prefers the GPU at `gpu_index`, or else the oldest request.
    fn take_request(&self, gpu_index: usize) -> Option<LeaseRequest> {
        let requests = &mut self.lock_state().requests;
        let environment = &self.gpus[gpu_index].environment;
        let request_index = requests
            .iter()
            .position(|request| request.preferred_environment == *environment);
        requests.remove(request_index.unwrap_or(0))
    }

    fn describe_disabled_gpus(&self) -> String {
        let mut descriptions = Vec::new();
        for (gpu, status) in self.gpus.iter().zip(&self.lock_state().statuses) {
            if let GpuStatus::Disabled { reason } = status {
                descriptions.push(format!("{} {reason}", gpu.name));
            }
        }
        descriptions.join("; ")
    }

    fn lock_state(&self) -> MutexGuard<'_, AllocationState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Lease for GpuLease {
    fn get_environment(&self) -> Vec<(OsString, OsString)> {
        self.allocator.gpus[self.gpu_index].environment.clone()
    }

    fn disable_device(&mut self) {
        self.allocator.lock_state().statuses[self.gpu_index] = GpuStatus::Disabled {
            reason: "hung and needs a reset".into(),
        };
    }

    fn disable_unless_last(&mut self) -> Option<String> {
        let statuses = &mut self.allocator.lock_state().statuses;
        let has_other_enabled_gpu = statuses
            .iter()
            .enumerate()
            .any(|(index, status)| index != self.gpu_index && !status.is_disabled());
        if !has_other_enabled_gpu {
            return None;
        }
        statuses[self.gpu_index] = GpuStatus::Disabled {
            reason: "failed the health check".into(),
        };
        Some(self.allocator.gpus[self.gpu_index].name.clone())
    }
}

impl Drop for GpuLease {
    fn drop(&mut self) {
        drop(self.lock_guard.take());
        self.allocator.update_state(|state| {
            if state.statuses[self.gpu_index] == GpuStatus::Busy {
                state.statuses[self.gpu_index] = GpuStatus::Idle;
            }
        });
    }
}
