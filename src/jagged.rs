//! Lists of different lengths in one allocation.

use std::ops::{Index, Range};

use crate::Result;
use crate::memory::{filled, reserve};

/// A list of lists: the rows of a sparse matrix, the edges of a graph, the members of granules.
#[derive(Clone, Debug, PartialEq)]
pub struct Jagged<E> {
    starts: Vec<usize>,
    items: Vec<E>,
}

impl<E> Default for Jagged<E> {
    fn default() -> Self {
        Self { starts: vec![0], items: Vec::new() }
    }
}

impl<E> Jagged<E> {
    /// No lists, and room for this many items: a refusal of memory is an error.
    pub fn with_room(items: usize) -> Result<Self> {
        let mut lists = Self::default();
        reserve(&mut lists.items, items)?;
        Ok(lists)
    }

    /// The number of lists.
    pub fn len(&self) -> usize {
        self.starts.len() - 1
    }

    /// Whether there are no lists.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Adds an item to the list that is being built.
    pub fn push(&mut self, item: E) {
        self.items.push(item);
    }

    /// Ends the list that is being built.
    pub fn close(&mut self) {
        self.starts.push(self.items.len());
    }

    /// Adds a whole list.
    pub fn push_list(&mut self, list: impl IntoIterator<Item = E>) {
        self.items.extend(list);
        self.close();
    }

    /// Adds a list whose length the input decides: a refusal of memory is an error.
    pub fn try_push_list(&mut self, list: impl ExactSizeIterator<Item = E>) -> Result<()> {
        reserve(&mut self.items, list.len())?;
        self.push_list(list);
        Ok(())
    }

    /// The items of all lists, in order.
    pub fn items(&self) -> &[E] {
        &self.items
    }

    /// Where a list lies in [`items`](Self::items).
    pub fn span(&self, list: usize) -> Range<usize> {
        self.starts[list]..self.starts[list + 1]
    }

    /// The lists, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[E]> {
        (0..self.len()).map(|list| &self[list])
    }

    /// The same lists with each item changed.
    pub fn map<F>(self, change: impl FnMut(E) -> F) -> Jagged<F> {
        Jagged { starts: self.starts, items: self.items.into_iter().map(change).collect() }
    }

    /// The lists of all `parts`, one part after another.
    pub fn concat(parts: Vec<Self>) -> Self {
        let mut whole = Self::default();
        whole.items.reserve(parts.iter().map(|part| part.items.len()).sum());
        for part in parts {
            let offset = whole.items.len();
            whole.starts.extend(part.starts[1..].iter().map(|start| offset + start));
            whole.items.extend(part.items);
        }
        whole
    }
}

impl<E: Copy + Default> Jagged<E> {
    /// Sorts the items into `groups` lists by their `key`, as `turn(their list, item)`.
    pub fn transpose(
        &self,
        groups: usize,
        key: impl Fn(&E) -> u32,
        turn: impl Fn(u32, &E) -> E,
    ) -> Result<Self> {
        let starts = starts(self.items.iter().map(&key), groups);
        let (mut next, mut items) = (starts.clone(), filled(E::default(), self.items.len())?);
        for (list, own) in (0..).zip(self.iter()) {
            for item in own {
                let at = &mut next[key(item) as usize];
                items[*at] = turn(list, item);
                *at += 1;
            }
        }
        Ok(Self { starts, items })
    }
}

impl Jagged<u32> {
    /// For each of `groups` labels, the positions that carry it, in order.
    pub fn group(labels: &[u32], groups: usize) -> Self {
        let starts = starts(labels.iter().copied(), groups);
        let (mut next, mut items) = (starts.clone(), vec![0; labels.len()]);
        for (position, &label) in (0..).zip(labels) {
            items[next[label as usize]] = position;
            next[label as usize] += 1;
        }
        Self { starts, items }
    }
}

/// Where each group starts when items with these `labels` are sorted, and where the last one ends.
fn starts(labels: impl Iterator<Item = u32>, groups: usize) -> Vec<usize> {
    let mut starts = vec![0; groups + 1];
    for label in labels {
        starts[label as usize + 1] += 1;
    }
    for group in 0..groups {
        starts[group + 1] += starts[group];
    }
    starts
}

impl<E> Index<usize> for Jagged<E> {
    type Output = [E];

    #[inline(always)]
    fn index(&self, list: usize) -> &[E] {
        &self.items[self.span(list)]
    }
}
