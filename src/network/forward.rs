//! From rows to outputs. A lane never meets another, so a row scores the same in any company.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;
use ndarray::Array2;
use rayon::prelude::*;

use super::Shape;
use crate::blend::LARGEST_STANDARDISED;
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::{filled, zeros};
use crate::pairwise::Panels;
use crate::pairwise::bare::{Streamed, distances, products};
use crate::pairwise::strip::{VECTORS, store_strip};
use crate::simd::{Aligned, Isa, Real, lanes, splat, unroll, vectorize};
use crate::{Control, Result};

/// The rows of one task.
const CHUNK: usize = 512;

/// A row's value in a column becomes (value − shift) · factor.
#[derive(Clone, Debug)]
#[allow(missing_docs, reason = "the fields are those of the formula")]
pub struct Standardiser {
    pub shifts: Vec<f64>,
    pub factors: Vec<f64>,
}

/// Parameters, and what follows from them alone.
#[derive(Debug)]
pub struct Network<T> {
    pub(super) shape: Shape,
    pub(super) parameters: Vec<T>,
    standardiser: Standardiser,
    /// a, s, and each a ⊙ c.
    pub(super) scales: Vec<T>,
    pub(super) widths: Vec<T>,
    pub(super) centres: Vec<T>,
}

/// One panel of rows at each stage, with a strip for each column, centre or output.
pub(super) struct Stages<T> {
    pub standard: Aligned<T>,
    /// z = a ⊙ Mx, and two spare strips.
    pub mapped: Aligned<T>,
    pub kernel: Aligned<T>,
    pub outputs: Aligned<T>,
    raw: Vec<f64>,
}

impl<T: Real> Stages<T> {
    pub fn new(shape: Shape) -> Result<Self> {
        Ok(Self {
            standard: panel(shape.columns)?,
            mapped: panel(shape.columns + 2)?,
            kernel: panel(shape.centres)?,
            outputs: panel(shape.outputs)?,
            raw: filled(0.0, shape.columns)?,
        })
    }
}

/// The rows in a panel.
pub(super) fn width<T: Real>() -> usize {
    Panels::<T>::width(Isa::current())
}

pub(super) fn panel<T: Real>(strips: usize) -> Result<Aligned<T>> {
    Aligned::filled(T::ZERO, strips * width::<T>())
}

impl<T: Real> Network<T> {
    /// `parameters` has c, log s, β, b, log a and then any M, one after another.
    pub fn new(shape: Shape, parameters: Vec<T>, standardiser: Standardiser) -> Result<Self> {
        ensure!(
            shape.fits(parameters.len())
                && (standardiser.shifts.len(), standardiser.factors.len())
                    == (shape.columns, shape.columns),
            "the model's arrays do not fit one another"
        );
        let mut network = Self {
            shape,
            parameters,
            standardiser,
            scales: vec![T::ZERO; shape.columns],
            widths: vec![T::ZERO; shape.centres],
            centres: filled(T::ZERO, shape.centres * shape.columns)?,
        };
        network.refresh();
        Ok(network)
    }

    /// The parameters, as they were given or as a descent left them.
    pub fn parameters(&self) -> &[T] {
        &self.parameters
    }

    /// About how many multiply-adds a call takes for this many rows.
    pub fn cost(&self, rows: usize) -> f64 {
        rows.next_multiple_of(width::<T>()) as f64 * self.parameters.len() as f64
    }

    /// Each row's outputs. A few rows are scored without a thread pool.
    pub fn evaluate(&self, matrix: Matrix, control: &Control) -> Result<Array2<f64>> {
        self.check(matrix)?;
        let (outputs, width) = (self.shape.outputs, width::<T>());
        let task = |(rows, out): (&[u32], &mut [f64])| {
            ensure!(matrix.all(rows, f64::is_finite), "Input X contains NaN or infinity.");
            let mut stages = Stages::new(self.shape)?;
            for (rows, out) in rows.chunks(width).zip(out.chunks_mut(width * outputs)) {
                control.check()?;
                vectorize!(Isa::current(), simd => self.forward(simd, matrix, rows, &mut stages));
                for (lane, out) in out.chunks_exact_mut(outputs).enumerate() {
                    self.read(&stages, lane, out);
                }
            }
            Ok(())
        };
        let mut values = zeros((matrix.rows(), outputs))?;
        let (rows, flat) = (matrix.all_rows(), values.as_slice_mut().unwrap_or_default());
        if rows.len() <= CHUNK {
            task((&rows, flat))?;
        } else {
            rows.par_chunks(CHUNK).zip(flat.par_chunks_mut(CHUNK * outputs)).try_for_each(task)?;
        }
        Ok(values)
    }

    /// Whether [`evaluate`](Self::evaluate) needs a thread pool for this many rows.
    pub fn needs_pool(rows: usize) -> bool {
        rows > CHUNK
    }

    pub(super) fn check(&self, matrix: Matrix) -> Result<()> {
        let (given, own) = (matrix.columns(), self.shape.columns);
        ensure!(given == own, "the rows have {given} columns, but the model has {own}");
        Ok(())
    }

    /// To be called when the parameters have changed.
    #[inline(always)]
    pub(super) fn refresh(&mut self) {
        let parts = self.shape.split(&self.parameters);
        for (out, logs) in
            [(&mut self.scales, parts.log_scales), (&mut self.widths, parts.log_widths)]
        {
            out.iter_mut().zip(logs).for_each(|(out, log)| *out = T::of(log.wide().exp()));
        }
        let rows = self.centres.chunks_exact_mut(self.shape.columns);
        for (out, centre) in rows.zip(parts.centres.chunks_exact(self.shape.columns)) {
            for ((out, &value), &scale) in out.iter_mut().zip(centre).zip(&self.scales) {
                *out = value * scale;
            }
        }
    }

    /// Fills `stages` for at most a panel of `rows`.
    #[inline(always)]
    pub(super) fn forward<S: Simd>(
        &self,
        simd: S,
        matrix: Matrix,
        rows: &[u32],
        Stages { standard, mapped, kernel, outputs, raw }: &mut Stages<T>,
    ) {
        let (columns, width) = (self.shape.columns, VECTORS * lanes::<T, S>(simd));
        let (parts, Standardiser { shifts, factors }) =
            (self.shape.split(&self.parameters), &self.standardiser);
        for (lane, &row) in rows.iter().enumerate() {
            let values = matrix.row(row).dense(raw).iter().zip(shifts).zip(factors);
            for (out, ((value, shift), factor)) in standard.chunks_exact_mut(width).zip(values) {
                out[lane] = T::of(
                    ((value - shift) * factor).clamp(-LARGEST_STANDARDISED, LARGEST_STANDARDISED),
                );
            }
        }

        let mapped = &mut mapped[..columns * width];
        if self.shape.is_mixed {
            let mixing = Streamed::rows(parts.mixing, columns);
            products(
                simd,
                mixing,
                standard,
                #[inline(always)]
                |column, values| {
                    store_strip(simd, values, &mut mapped[column * width..]);
                },
            );
        } else {
            mapped.copy_from_slice(standard);
        }
        for (strip, &scale) in mapped.chunks_exact_mut(width).zip(&self.scales) {
            for value in strip {
                *value *= scale;
            }
        }

        let centres = Streamed::rows(&self.centres, columns);
        distances(
            simd,
            centres,
            mapped,
            #[inline(always)]
            |centre, mut values| {
                let factor = splat(simd, self.widths[centre] * T::of(LOG2_E));
                unroll!(v in 0..VECTORS => { values[v] *= factor; });
                store_strip(simd, T::exp2(simd, values), &mut kernel[centre * width..]);
            },
        );
        let coefficients = Streamed::columns(parts.coefficients, self.shape.outputs);
        products(
            simd,
            coefficients,
            kernel,
            #[inline(always)]
            |output, mut values| {
                unroll!(v in 0..VECTORS => { values[v] += splat(simd, parts.intercepts[output]); });
                store_strip(simd, values, &mut outputs[output * width..]);
            },
        );
    }

    /// The outputs of the row in one lane.
    #[inline(always)]
    pub(super) fn read(&self, stages: &Stages<T>, lane: usize, out: &mut [f64]) {
        let width = stages.outputs.len() / self.shape.outputs;
        for (out, strip) in out.iter_mut().zip(stages.outputs.chunks_exact(width)) {
            *out = strip[lane].wide();
        }
    }
}
