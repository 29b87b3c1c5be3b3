//! Adam's steps, for a descent whose gradient comes from Python.

use numpy::{PyReadonlyArray1, PyReadwriteArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::job::Job;
use crate::adam::{self, Damping, Schedule};

/// One descent, which ends after its steps or at its job's deadline.
#[pyclass(module = "apg_rs._core")]
pub struct Adam {
    moments: adam::Adam<f64>,
    schedule: Schedule,
    rates: Vec<f64>,
    decays: (f64, f64),
    steps_taken: i32,
}

#[pymethods]
impl Adam {
    #[new]
    fn new(job: &Job, rates: Vec<f64>, steps: usize, decays: (f64, f64)) -> PyResult<Self> {
        let moments = adam::Adam::new(rates.len(), decays)?;
        let schedule = Schedule::new(steps, job.deadline);
        Ok(Self { moments, schedule, rates, decays, steps_taken: 0 })
    }

    fn progress(&self) -> f64 {
        self.schedule.progress(self.steps_taken.into())
    }

    /// Moves `values` in place, with all rates times `scale`.
    fn step(
        &mut self,
        mut values: PyReadwriteArray1<f64>,
        gradient: PyReadonlyArray1<f64>,
        scale: f64,
        epsilon: f64,
    ) -> PyResult<()> {
        let (values, gradient) = (values.as_slice_mut()?, gradient.as_slice()?);
        if [values.len(), gradient.len()] != [self.rates.len(); 2] {
            return Err(PyValueError::new_err("each parameter needs a rate and a derivative"));
        }
        self.steps_taken += 1;
        let unbiased = |decay: f64| 1.0 - decay.powf(self.steps_taken.into());
        let scale = scale * (unbiased(self.decays.1).sqrt() / unbiased(self.decays.0));
        let damping = Damping { square: 0.0, root: epsilon };
        self.moments.step(values, |at, _| gradient[at], (scale, &self.rates), damping);
        Ok(())
    }
}
