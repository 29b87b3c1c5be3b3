//! Choosing, from a sample of the rows, how to encode them for the tile kernel.

mod binary;
mod integers;

use foldhash::HashMap;
use rayon::prelude::*;

use self::binary::is_binary;
use super::Kernel;
use super::grid::{Grid, PLAY};
use super::kernel::Measure;
use crate::matrix::{Matrix, spread_sample};
use crate::simd::{Isa, Real};

/// Enough rows to find each column's median and density roughly.
const SAMPLE: usize = 255;
/// Dense rows of more columns than this are sampled a quarter as much: their errors average out.
const VERY_WIDE: usize = 1024;
/// Up to this width the exponential dominates, so the exact form of the distance costs little.
const NARROW: usize = 16;
/// On fewer columns, products save no more steps than their correction takes.
const LEAST_EXPANDED: usize = 5;
/// A sparse step costs about this many dense ones, for it shares no load between rows.
const SPARSE_STEP_COST: f64 = 2.0;
/// Finding a sparse row's entries costs this many.
const SPARSE_ROW_COST: f64 = 4.0;
/// Past this mean squared length of scaled rows, ‖x‖² + ‖y‖² − 2x·y cancels too many bits.
const CANCELLING_NORM: f64 = 8.0;
/// Sparse rows are expanded at most this many times over, to gain speed or precision.
const MAX_EXPANSION: f64 = 32.0;
/// Among very many columns, one that fewer rows than this share have is faster in the tail.
const HEAD_DENSITY: f64 = 0.05;
/// From this many multiply-adds for a kernel value, reading it from memory is faster.
const WIDE_COST: f64 = 128.0;

/// How encoded rows are stored and multiplied.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    /// Dense, summing (x − y)² or |x − y|, which loses nothing to cancellation.
    Differences,
    /// Dense, summing x·y, or min(x, y) for the Manhattan distance.
    Products,
    /// Non-zero entries only, summing x·y.
    Sparse,
    /// Rows of 0 and 1 packed into words, counting the bits that differ.
    Bits,
    /// The same, for rows whose values already are words of 32 bits.
    Words,
    /// Rows of 0 and 1 that seldom differ from the commonest row, counting the differences that they
    /// share. Only the rows that the encoding was made for may be packed.
    Indicators,
    /// Dense, summing the products of levels of 8 or 16 bits. For float32 only.
    Integers,
}

/// How rows are stored on both sides of a product: x becomes `scale · (x − shift)`.
///
/// A kernel of a distance allows any shift. Each column's median removes offsets, leaves sparse columns
/// sparse, and makes standardised indicator columns sparse again.
#[derive(Clone, Debug)]
pub struct Encoding {
    pub(super) kernel: Kernel,
    pub(super) isa: Isa,
    pub(super) layout: Layout,
    /// The columns that panels store densely, ascending. The others are the rows' sparse tails.
    pub(super) head: Vec<u32>,
    pub(super) has_tail: bool,
    /// In the layout [`Layout::Sparse`], the places in the head that most rows use, as a table's
    /// numbers do beside its indicators. Each row lists them first, so that a tile shares their loads.
    pub(super) common: Vec<u32>,
    /// One value for each column of the head.
    pub(super) shift: Vec<f64>,
    pub(super) scale: f64,
    /// The squared cutoff radius of scaled rows, beyond which sums skip a pair.
    pub(super) cutoff: Option<f64>,
    /// Present in the layout [`Layout::Integers`].
    pub(super) grid: Option<Grid>,
    width: usize,
    mean_norm: f64,
    mean_entries: f64,
    sparse_cost: f64,
    /// In the layout [`Layout::Integers`], the mean number of words that are not zero.
    mean_words: f64,
}

/// What the sample shows of one column.
struct Column {
    index: u32,
    shift: f64,
    /// The share of rows that differ from the shift, and what that adds to their norm.
    density: f64,
    spread: f64,
}

impl Encoding {
    /// The encoding that suits some `rows` of `matrix`.
    pub fn fit(kernel: Kernel, matrix: Matrix, rows: &[u32]) -> Self {
        let measure = kernel.measure();
        let is_very_wide = !matrix.is_sparse() && matrix.columns() > VERY_WIDE;
        let sample = spread_sample(rows, if is_very_wide { SAMPLE / 4 } else { SAMPLE });
        let columns = survey(matrix, &sample, measure);
        let mean_entries = columns.iter().map(|column| column.density).sum::<f64>().max(1.0);
        let spread: f64 = columns.iter().map(|column| column.spread).sum();
        let scale = kernel.scale(spread);
        let mean_norm =
            if measure == Measure::Manhattan { spread * scale } else { spread * scale * scale };

        let width = matrix.columns();
        let expandable = width <= NARROW || width as f64 <= MAX_EXPANSION * mean_entries;
        let cost = |column: &Column| (SPARSE_STEP_COST * column.density).min(1.0);
        let layout = if measure.is_distance()
            && (width <= NARROW || (expandable && mean_norm > CANCELLING_NORM))
        {
            Layout::Differences
        } else if width > NARROW
            && SPARSE_ROW_COST + columns.iter().map(cost).sum::<f64>() < width as f64
        {
            Layout::Sparse
        } else {
            Layout::Products
        };

        let (head, shift): (Vec<u32>, _) = if expandable {
            let mut shift = vec![0.0; width];
            for column in &columns {
                shift[column.index as usize] = column.shift;
            }
            ((0..width as u32).collect(), shift)
        } else {
            let frequent = columns
                .iter()
                .filter(|column| column.shift != 0.0 || column.density >= HEAD_DENSITY);
            frequent.map(|column| (column.index, column.shift)).unzip()
        };
        // Entries in the tail meet few others, and cost next to nothing.
        let in_head = columns.iter().filter(|column| head.binary_search(&column.index).is_ok());
        let mean_entries = in_head.clone().map(|column| column.density).sum::<f64>().max(1.0);
        let common =
            in_head.clone().filter(|column| layout == Layout::Sparse && cost(column) == 1.0);
        let common = common
            .map(|column| head.partition_point(|&index| index < column.index) as u32)
            .collect();
        let sparse_cost = SPARSE_ROW_COST + in_head.map(cost).sum::<f64>();
        let isa = Isa::current();
        Self {
            kernel,
            isa,
            layout,
            head,
            has_tail: !expandable,
            common,
            sparse_cost,
            shift,
            scale,
            cutoff: None,
            grid: None,
            width,
            mean_norm,
            mean_entries,
            mean_words: f64::INFINITY,
        }
    }

    /// The encoding in which the squared distance of rows of `width` words is their differing bits.
    pub fn of_words(width: usize) -> Self {
        Self {
            kernel: Kernel::Distance,
            isa: Isa::current(),
            layout: Layout::Words,
            head: (0..width as u32).collect(),
            has_tail: false,
            common: Vec::new(),
            sparse_cost: f64::INFINITY,
            shift: Vec::new(),
            scale: 1.0,
            cutoff: None,
            grid: None,
            width,
            mean_norm: 0.0,
            mean_entries: width as f64,
            mean_words: f64::INFINITY,
        }
    }

    /// Prefers the norm expansion ‖x‖² + ‖y‖² − 2x·y, which takes half the steps of differences but
    /// cancels. The caller must allow for [`Self::roundings`].
    #[must_use]
    pub fn expanding_norms(mut self) -> Self {
        let pays = self.head.len() >= LEAST_EXPANDED && self.mean_norm <= CANCELLING_NORM;
        if self.layout == Layout::Differences && self.kernel.measure() == Measure::Squared && pays {
            self.layout = Layout::Products;
        }
        self
    }

    /// Lets sums skip pairs whose value is provably below `negligible`, if many are likely to be.
    #[must_use]
    pub fn with_cutoff(mut self, negligible: f64) -> Self {
        // Two typical rows lie twice the mean norm apart.
        let pays =
            |&cutoff: &f64| self.layout == Layout::Differences && 3.0 * self.mean_norm > cutoff;
        self.cutoff = self.kernel.squared_cutoff(negligible).filter(pays);
        self
    }

    /// Whether these `rows` can be encoded. Only packed bits and integers refuse any.
    pub fn accepts(&self, matrix: Matrix, rows: &[u32]) -> bool {
        match self.grid {
            Some(grid) => {
                let shift = self.shift[0];
                (!matrix.is_sparse() || grid.holds(-shift))
                    && matrix.all(rows, |value| grid.holds(value - shift))
            }
            None => {
                !matches!(self.layout, Layout::Bits | Layout::Indicators) || is_binary(matrix, rows)
            }
        }
    }

    /// The same encoding on another instruction set.
    #[must_use]
    pub fn on(self, isa: Isa) -> Self {
        Self { isa, ..self }
    }

    /// The kernel.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The layout.
    pub fn layout(&self) -> Layout {
        self.layout
    }

    /// Whether rows are compared by their differences, or are as narrow as those that are.
    pub fn suits_differences(&self) -> bool {
        let is_narrow = self.kernel.measure().is_distance() && self.width <= NARROW;
        self.layout == Layout::Differences || (self.layout == Layout::Products && is_narrow)
    }

    /// Whether rows stream as lists of their entries.
    #[inline(always)]
    pub(super) fn is_sparse(&self) -> bool {
        matches!(self.layout, Layout::Sparse | Layout::Indicators) || self.skips_words()
    }

    pub(super) fn sums_minima(&self) -> bool {
        self.layout == Layout::Products && self.kernel.measure() == Measure::Manhattan
    }

    /// Whether sums skip distant pairs. They then need rows in [`Points::spatial_order`](super::Points::spatial_order).
    pub fn has_cutoff(&self) -> bool {
        self.cutoff.is_some()
    }

    /// The distance between raw rows that one unit between encoded rows stands for.
    pub fn unit(&self) -> f64 {
        self.scale.recip()
    }

    /// About how many multiply-adds a kernel value takes, before the exponential.
    pub fn cost(&self) -> f64 {
        match self.layout {
            Layout::Differences | Layout::Products => self.head.len() as f64,
            Layout::Sparse => self.sparse_cost,
            Layout::Bits => self.word_cost() * self.width.div_ceil(32) as f64,
            Layout::Words => self.word_cost() * self.width as f64,
            Layout::Indicators => self.indicator_cost(),
            Layout::Integers => self.integer_cost(),
        }
    }

    /// At most about how many floats an encoded row takes in the head. An entry takes two.
    pub fn values_per_row(&self) -> usize {
        if self.layout == Layout::Sparse {
            (2.0 * self.mean_entries) as usize
        } else {
            self.head.len()
        }
    }

    /// Whether kernel values are worth caching.
    pub fn is_wide(&self) -> bool {
        self.cost() >= WIDE_COST
    }

    /// About how many roundings of error a kernel value carries, near rows of this `norm`.
    pub fn roundings(&self, norm: f64) -> f64 {
        let summing = 1.0 + self.mean_entries.sqrt() / 4.0;
        let off_grid = self
            .grid
            .map_or(0.0, |grid| PLAY * grid.step * self.scale * (self.width as f64).sqrt());
        3.0 + off_grid / f32::ROUNDING
            + match (self.layout, self.kernel.measure()) {
                (Layout::Bits | Layout::Words | Layout::Indicators, _) => 0.0,
                (Layout::Differences, Measure::Manhattan) => norm,
                (Layout::Differences, _) => norm.sqrt(),
                (_, Measure::Similarity) => 4.0 * summing,
                // Near pairs, whose root would magnify the error without bound, are summed again.
                (_, Measure::Euclidean) => 4.0 * norm.sqrt() * summing,
                (_, Measure::Product | Measure::Squared | Measure::Manhattan) => norm * summing,
            }
    }

    /// Whether products of rows of this `norm` may leave a distance wrong by `error`.
    pub fn has_cancelled<T: Real>(&self, norm: f64, error: f64) -> bool {
        let expands = self.kernel.measure().is_distance()
            && matches!(self.layout, Layout::Products | Layout::Sparse | Layout::Integers);
        expands && T::ROUNDING * self.roundings(norm) > error
    }

    /// A bound on the error of an encoded squared distance of at most `distance`, from a row of
    /// squared length `norm`.
    pub fn distance_error<T: Real>(&self, norm: f64, distance: f64) -> f64 {
        // The other row is no longer than this one plus the distance.
        let lengths = 2.0 * norm.sqrt() + distance.sqrt();
        let magnitude = if self.layout == Layout::Differences {
            (distance.sqrt() + T::ROUNDING * lengths) * lengths
        } else {
            lengths * lengths
        };
        let slack = self.grid.map_or(0.0, |grid| grid.slack * distance);
        (self.width + 8) as f64 * T::ROUNDING * magnitude + slack + T::LARGEST.powi(-2)
    }

    /// The mean [norm](super::Points::norm) of the sampled rows, encoded.
    pub fn mean_norm(&self) -> f64 {
        self.mean_norm
    }
}

/// Describes the columns that are not zero throughout `sample`, in order.
fn survey(matrix: Matrix, sample: &[u32], measure: Measure) -> Vec<Column> {
    let size = sample.len();
    let describe = |(index, mut values): (u32, Vec<f64>)| {
        let mut shift = 0.0;
        if measure.is_distance() && 2 * values.len() > size {
            values.resize(size, 0.0);
            shift = *values.select_nth_unstable_by(size / 2, f64::total_cmp).1;
        }
        let density = values.iter().filter(|&&value| value != shift).count() as f64 / size as f64;
        let spread =
            values.iter().map(|value| measure.size(value - shift)).sum::<f64>() / size as f64;
        Column { index, shift, density, spread }
    };
    if !matrix.is_sparse() {
        let entries = |column: u32| {
            let mut values: Vec<f64> =
                sample.iter().map(|&row| matrix.row(row).get(column)).collect();
            values.retain(|&value| value != 0.0);
            (column, values)
        };
        let columns = (0..matrix.columns() as u32).into_par_iter().with_min_len(64).map(entries);
        return columns.filter(|column| !column.1.is_empty()).map(describe).collect();
    }
    let mut entries: HashMap<u32, Vec<f64>> = HashMap::default();
    for &row in sample {
        matrix.row(row).for_each(|column, value| {
            if value != 0.0 {
                entries.entry(column as u32).or_default().push(value);
            }
        });
    }
    let mut columns: Vec<Column> = entries.into_iter().map(describe).collect();
    columns.sort_unstable_by_key(|column| column.index);
    columns
}
