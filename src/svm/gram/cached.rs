//! A cache of kernel columns, for rows so wide that reading a value beats computing it.
//!
//! A column is one source row against one segment of targets. Each class is a segment that all
//! pairs of classes share; a smaller active set is a segment of its own while it lasts. Sums are
//! taken in the same order whatever is cached, so the cache's size never changes a result.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use foldhash::HashMap;
use rayon::prelude::*;

use super::{Gram, Product};
use crate::pairwise::{Panels, Points};
use crate::simd::{Isa, Real, vectorize};
use crate::{Control, Result};

/// Sources whose columns are held at once, cached or not.
const BATCH: usize = 256;
/// Targets for each task that sums columns.
const CHUNK: usize = 2048;
/// Longer columns push one another out before they are read again, unless pairs of classes share them.
const LONGEST_COLUMN: usize = 25_000;

/// A kernel matrix with a cache.
pub struct Cached<T> {
    points: Points<T>,
    classes: Vec<(Range<u32>, Panels<T>)>,
    next_segment: AtomicUsize,
    store: Mutex<Store<T>>,
}

/// (segment, source)
type Key = (usize, u32);

/// The columns, of which the least recently used leaves first.
struct Store<T> {
    columns: HashMap<Key, (u64, Arc<[T]>)>,
    by_age: BTreeMap<u64, Key>,
    clock: u64,
    spare_bytes: usize,
}

/// An active set's own segment. Its columns leave the cache with it.
struct Temporary<'a, T> {
    gram: &'a Cached<T>,
    segment: usize,
    panels: Panels<T>,
}

impl<T: Real> Cached<T> {
    /// Caches up to `bytes` of values. `classes` are the ranges of points that problems are made of.
    pub fn new(points: Points<T>, classes: &[Range<u32>], bytes: usize) -> Result<Self> {
        let pack = |class: &Range<u32>| {
            Ok((class.clone(), Panels::pack(&points, &class.clone().collect::<Vec<_>>())?))
        };
        let classes: Vec<_> = classes.iter().map(pack).collect::<Result<_>>()?;
        let store = Store {
            columns: HashMap::default(),
            by_age: BTreeMap::new(),
            clock: 0,
            spare_bytes: bytes,
        };
        Ok(Self { points, next_segment: classes.len().into(), classes, store: Mutex::new(store) })
    }

    /// The classes that `targets` lists, if it is nothing but whole classes.
    fn whole_classes(&self, mut targets: &[u32]) -> Option<Vec<usize>> {
        let mut classes = Vec::new();
        while let Some(&first) = targets.first() {
            let class = self.classes.partition_point(|(range, _)| range.end <= first);
            let range = self.classes[class].0.clone();
            let (head, rest) = targets.split_at_checked(range.len())?;
            head.iter().copied().eq(range).then(|| classes.push(class))?;
            targets = rest;
        }
        Some(classes)
    }

    fn add_sums(
        &self,
        segment: usize,
        panels: &Panels<T>,
        sources: &[u32],
        weights: &[f64],
        sums: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        // Touching all hits first keeps this product's misses from pushing them out.
        let (started, mut columns) = {
            let mut store = self.store();
            (
                store.clock,
                sources.iter().map(|&source| store.get((segment, source))).collect::<Vec<_>>(),
            )
        };
        let mut done = 0;
        while done < sources.len() {
            let missing: Vec<usize> =
                (done..sources.len()).filter(|&at| columns[at].is_none()).take(BATCH).collect();
            let end = if missing.len() < BATCH { sources.len() } else { missing[BATCH - 1] + 1 };
            let rows: Vec<u32> = missing.iter().map(|&at| sources[at]).collect();
            let block = panels.par_block(&self.points, &rows, control)?;
            let computed: Vec<Arc<[T]>> =
                block.par_chunks(panels.padded_len()).map(Arc::from).collect();
            let mut store = self.store();
            for (&at, column) in missing.iter().zip(computed) {
                store.insert((segment, sources[at]), &column, started);
                columns[at] = Some(column);
            }
            drop(store);
            let ready: Vec<Arc<[T]>> =
                columns[done..end].iter_mut().filter_map(Option::take).collect();
            add_columns(&ready, &weights[done..end], sums);
            done = end;
        }
        Ok(())
    }
}

impl<T> Cached<T> {
    fn store(&self) -> MutexGuard<'_, Store<T>> {
        self.store.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn add_columns<T: Real>(columns: &[Arc<[T]>], weights: &[f64], sums: &mut [f64]) {
    sums.par_chunks_mut(CHUNK).enumerate().for_each(|(chunk, sums)| {
        vectorize!(Isa::current(), _simd => {
            for (column, weight) in columns.iter().zip(weights) {
                for (sum, value) in sums.iter_mut().zip(&column[chunk * CHUNK..]) {
                    *sum += weight * value.wide();
                }
            }
        });
    });
}

impl<T: Real> Gram<T> for Cached<T> {
    fn block(&self, rows: &[u32], out: &mut [T], control: &Control) -> Result<()> {
        self.points.block(rows, out, control)
    }

    fn onto<'a>(&'a self, targets: &'a [u32], control: &'a Control) -> Result<Product<'a>> {
        if !self.keeps_columns_of(targets.len()) {
            return self.points.onto(targets, control);
        }
        if let Some(classes) = self.whole_classes(targets) {
            return Ok(Box::new(move |sources, weights, mut sums| {
                classes.iter().try_for_each(|&class| {
                    let panels = &self.classes[class].1;
                    let own = sums.split_off_mut(..panels.len()).unwrap_or_default();
                    self.add_sums(class, panels, sources, weights, own, control)
                })
            }));
        }
        let own = Temporary {
            gram: self,
            segment: self.next_segment.fetch_add(1, Relaxed),
            panels: Panels::pack(&self.points, targets)?,
        };
        Ok(Box::new(move |sources, weights, sums| own.add_sums(sources, weights, sums, control)))
    }

    fn keeps_columns_of(&self, targets: usize) -> bool {
        self.classes.len() > 2 || targets <= LONGEST_COLUMN
    }

    fn is_shared(&self) -> bool {
        true
    }
}

impl<T: Real> Temporary<'_, T> {
    fn add_sums(
        &self,
        sources: &[u32],
        weights: &[f64],
        sums: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        self.gram.add_sums(self.segment, &self.panels, sources, weights, sums, control)
    }
}

impl<T> Drop for Temporary<'_, T> {
    fn drop(&mut self) {
        let mut store = self.gram.store();
        let keys: Vec<Key> =
            store.columns.keys().filter(|key| key.0 == self.segment).copied().collect();
        for key in keys {
            store.remove(key);
        }
    }
}

impl<T> Store<T> {
    fn get(&mut self, key: Key) -> Option<Arc<[T]>> {
        let (age, column) = self.columns.get_mut(&key)?;
        self.by_age.remove(age);
        *age = self.clock;
        self.by_age.insert(self.clock, key);
        self.clock += 1;
        Some(Arc::clone(column))
    }

    /// Keeps `column` if there is room without evicting anything used from `since` on.
    fn insert(&mut self, key: Key, column: &Arc<[T]>, since: u64) {
        self.remove(key);
        let bytes = size_of_val::<[T]>(column);
        while self.spare_bytes < bytes {
            match self.by_age.first_key_value() {
                Some((&age, &oldest)) if age < since => self.remove(oldest),
                _ => return,
            }
        }
        self.spare_bytes -= bytes;
        self.columns.insert(key, (self.clock, Arc::clone(column)));
        self.by_age.insert(self.clock, key);
        self.clock += 1;
    }

    fn remove(&mut self, key: Key) {
        if let Some((age, column)) = self.columns.remove(&key) {
            self.by_age.remove(&age);
            self.spare_bytes += size_of_val::<[T]>(&column);
        }
    }
}
