//! A cover tree with bucket leaves, which needs nothing of the rows but the triangle inequality.
//!
//! Beygelzimer, Kakade and Langford, "Cover trees for nearest neighbor", 2006, with the nearest
//! ancestors of Izbicki and Shelton, "Faster cover trees", 2015. A node has a centre and a level ℓ:
//!
//! - **Covering.** All rows below the node are within 2^ℓ of its centre.
//! - **Nesting.** Its first child has the same centre.
//! - **Separation.** Its children's centres are more than 2^(ℓ−1) apart.
//! - **Levelling.** Its children are on lower levels, unless there are `MAX_CHILDREN` of them.
//! - **Nearest ancestor.** Each row lies below the child whose centre is nearest to it.
//!
//! Without that cap, rows of many dimensions would nearly all be children of the root, and
//! building would take quadratic time.

use rayon::prelude::*;

use super::block::{Block, Probe};
use super::metric::{Proxy, SLACK};
use crate::matrix::{Matrix, scramble};
use crate::simd::Isa;
use crate::{Control, Result};

const MAX_CHILDREN: usize = 32;
/// A bucket is scanned in whole vectors, which costs less than descending further.
const LEAF_SIZE: usize = 256;
/// Rows that double in size lose one to each level. From this depth on, they share a bucket.
const MAX_DEPTH: usize = 128;
/// The rows of one task, when a new centre claims its own.
const CHUNK: usize = 512;

#[derive(Debug)]
pub(super) struct CoverTree {
    isa: Isa,
    root: Node,
}

#[derive(Debug)]
struct Node {
    /// The distance from the centre to the farthest row below. The level is ⌈log₂⌉ of it.
    radius: f64,
    /// The children's centres or, in a leaf, the rows.
    block: Block,
    children: Vec<Node>,
}

/// A row, its nearest centre so far, and the distance between them.
#[derive(Clone, Copy)]
struct Member {
    id: u32,
    child: u32,
    distance: f64,
}

/// Half the distance within which a node of this radius covers its rows.
fn separation(radius: f64) -> f64 {
    (radius.log2().ceil() - 1.0).exp2().min(radius.next_down())
}

impl CoverTree {
    pub fn build(data: Matrix, proxy: Proxy, control: &Control) -> Result<Self> {
        // In a shuffled order, the first row that no centre covers is a typical one.
        let mut ids = data.all_rows();
        ids.par_sort_unstable_by_key(|&id| scramble(id));
        let mut members: Vec<_> =
            ids.into_iter().map(|id| Member { id, child: 0, distance: f64::INFINITY }).collect();
        let builder = Builder { data, proxy, control };
        let centre = members[0].id;
        builder.claim(&builder.blocks(&members)?, &mut members, centre, 0)?;
        Ok(Self { isa: Isa::current(), root: builder.node(centre, members, 0)? })
    }

    /// A number that queries share if their searches begin in the same part of the tree.
    pub fn home(&self, proxy: Proxy, query: &[f64]) -> u32 {
        let (mut node, mut home, mut distances) = (&self.root, 0, Vec::new());
        for _ in 0..u32::BITS / MAX_CHILDREN.ilog2() {
            home *= MAX_CHILDREN as u32;
            if !node.children.is_empty() {
                distances.clear();
                node.block.measure(proxy, query, &mut distances);
                let child = nearest(&distances);
                (node, home) = (&node.children[child], home + child as u32);
            }
        }
        home
    }

    /// Offers all rows that could enter the probe's collector.
    pub fn search(&self, probe: &mut Probe, stack: &mut Vec<f64>) {
        self.descend(&self.root, stack, probe);
    }

    /// `stack` holds the distances to the children of each node on the way down.
    fn descend(&self, node: &Node, stack: &mut Vec<f64>, probe: &mut Probe) {
        if node.children.is_empty() {
            return node.block.scan(self.isa, probe);
        }
        let base = stack.len();
        node.block.measure(probe.collector.proxy, probe.query, stack);
        probe.measured += node.children.len();
        let first = nearest(&stack[base..]);
        let least = stack[base + first];
        self.descend(&node.children[first], stack, probe);

        // A child's rows are within its radius, and no nearer to the first child's centre.
        let (mut others, mut count) = ([(0.0, 0); MAX_CHILDREN], 0);
        for (at, (child, distance)) in node.children.iter().zip(&stack[base..]).enumerate() {
            let distance = distance.min(f64::MAX.sqrt()) * (1.0 - SLACK);
            let bound = (distance - child.radius).max(0.5 * (distance - least));
            others[count] = (bound, at);
            count += usize::from((at != first) & (bound <= probe.collector.radius));
        }
        stack.truncate(base);
        others[..count].sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
        for &(bound, at) in &others[..count] {
            if bound > probe.collector.radius {
                break;
            }
            self.descend(&node.children[at], stack, probe);
        }
    }
}

fn nearest(distances: &[f64]) -> usize {
    (0..distances.len()).min_by_key(|&at| distances[at].to_bits()).unwrap_or(0)
}

struct Builder<'a> {
    data: Matrix<'a>,
    proxy: Proxy,
    control: &'a Control,
}

impl Builder<'_> {
    /// The node over `members`, which hold their distances from `centre`.
    fn node(&self, centre: u32, mut members: Vec<Member>, depth: usize) -> Result<Node> {
        let radius = members.iter().map(|member| member.distance).fold(0.0, f64::max);
        if members.len() <= LEAF_SIZE || !radius.is_normal() || depth == MAX_DEPTH {
            let block = Block::leaf(self.data, &ids(&members))?;
            return Ok(Node { radius, block, children: Vec::new() });
        }
        let (blocks, separation) = (self.blocks(&members)?, separation(radius));
        let mut centres = vec![centre];
        while centres.len() < MAX_CHILDREN
            && let Some(&uncovered) = members.iter().find(|member| member.distance > separation)
        {
            self.claim(&blocks, &mut members, uncovered.id, centres.len() as u32)?;
            centres.push(uncovered.id);
        }
        drop(blocks);

        let mut families = vec![Vec::new(); centres.len()];
        for member in members {
            families[member.child as usize].push(Member { child: 0, ..member });
        }
        let child = |(family, &centre)| self.node(centre, family, depth + 1);
        let children = families.into_par_iter().zip(&centres).map(child).collect::<Result<_>>()?;
        Ok(Node { radius, block: Block::gather(self.data, &centres)?, children })
    }

    fn blocks(&self, members: &[Member]) -> Result<Vec<Block>> {
        members.par_chunks(CHUNK).map(|members| Block::gather(self.data, &ids(members))).collect()
    }

    /// Gives `child` the members that are nearer to its `centre` than to any earlier one.
    fn claim(
        &self,
        blocks: &[Block],
        members: &mut [Member],
        centre: u32,
        child: u32,
    ) -> Result<()> {
        let mut query = vec![0.0; self.data.columns()];
        self.data.row(centre).write(&mut query);
        let chunks = blocks.par_iter().zip(members.par_chunks_mut(CHUNK)).with_min_len(4);
        chunks.try_for_each_init(Vec::new, |distances, (block, members)| {
            distances.clear();
            block.measure(self.proxy, &query, distances);
            for (member, &distance) in members.iter_mut().zip(&*distances) {
                // Ties are shared out, or equidistant rows would all stay with the first child.
                let wins_tie =
                    || (scramble(member.id ^ scramble(centre)) >> 16).is_multiple_of(child + 1);
                if distance < member.distance || (distance == member.distance && wins_tie()) {
                    (member.child, member.distance) = (child, distance);
                }
            }
            self.control.check()
        })
    }
}

fn ids(members: &[Member]) -> Vec<u32> {
    members.iter().map(|member| member.id).collect()
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use super::*;
    use crate::neighbors::Metric;

    /// Checks the invariants at and below `node`, and returns its rows.
    fn check(node: &Node, centre: u32, distance: &impl Fn(u32, u32) -> f64) -> Vec<u32> {
        let (centres, level) = (&node.block.ids, node.radius.log2().ceil());
        let mut rows = if node.children.is_empty() { centres.clone() } else { Vec::new() };
        for (child, &own) in node.children.iter().zip(centres) {
            assert_eq!(centres[0], centre, "nesting");
            let is_apart =
                |&other: &u32| other == own || distance(own, other) > (level - 1.0).exp2();
            assert!(centres.iter().all(is_apart), "separation");
            assert!(
                centres.len() == MAX_CHILDREN || child.radius.log2().ceil() < level,
                "levelling"
            );
            for row in check(child, own, distance) {
                let is_no_nearer = |&other: &u32| distance(row, own) <= distance(row, other);
                assert!(centres.iter().all(is_no_nearer), "nearest ancestor");
                rows.push(row);
            }
        }
        assert!(rows.iter().all(|&row| distance(row, centre) <= level.exp2()), "covering");
        assert!(rows.contains(&centre));
        rows
    }

    #[test]
    fn the_invariants_hold() {
        let cases = [
            (Metric::Euclidean, 2, 1000),
            (Metric::Euclidean, 12, 1000),
            (Metric::Manhattan, 3, 9),
            (Metric::Chebyshev, 1, 100_000),
            (Metric::Hamming, 8, 3),
            (Metric::Bits, 2, 256),
        ];
        for (metric, width, values) in cases {
            let value =
                |(row, column)| f64::from((scramble((row * width + column) as u32) >> 8) % values);
            let rows = Array2::from_shape_fn((20_000, width), value);
            let data = Matrix::double(rows.view()).unwrap();
            let root = CoverTree::build(data, metric.proxy(), &Control::default()).unwrap().root;
            let distance = |a, b| metric.distance(data.row(a), data.row(b));
            let mut found = check(&root, root.block.ids[0], &distance);
            found.sort_unstable();
            assert_eq!(found, data.all_rows());
        }
    }
}
