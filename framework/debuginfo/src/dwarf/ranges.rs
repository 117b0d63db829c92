//! Sets of addresses.

use std::ops::Range;

/// A set of addresses, stored as sorted, non-empty, non-adjacent ranges.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Ranges(Vec<Range<u64>>);

impl Ranges {
    /// Returns whether the set contains no address.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Returns whether the set contains `address`.
    pub fn contains(&self, address: u64) -> bool {
        self.find_first_ending_after(address)
            .is_some_and(|stored| stored.start <= address)
    }

    /// Returns whether the set contains every address in `range`.
    pub fn covers(&self, range: &Range<u64>) -> bool {
        range.is_empty()
            || self
                .find_first_ending_after(range.start)
                .is_some_and(|stored| stored.start <= range.start && range.end <= stored.end)
    }

    /// Returns whether the set contains any address in `range`.
    pub fn overlaps(&self, range: &Range<u64>) -> bool {
        !range.is_empty()
            && self
                .find_first_ending_after(range.start)
                .is_some_and(|stored| stored.start < range.end)
    }

    /// Returns the addresses that are in both `self` and `other`.
    pub fn intersection(&self, other: &Self) -> Self {
        let mut intersection = Vec::new();
        for stored in &self.0 {
            let first_index = other.0.partition_point(|range| range.end <= stored.start);
            for range in &other.0[first_index..] {
                if range.start >= stored.end {
                    break;
                }
                intersection.push(range.start.max(stored.start)..range.end.min(stored.end));
            }
        }
        Self(intersection)
    }

    /// Returns the number of addresses in the set.
    pub fn count_bytes(&self) -> u64 {
        self.0.iter().map(|range| range.end - range.start).sum()
    }

    /// Iterates over the ranges in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = &Range<u64>> {
        self.0.iter()
    }

    fn find_first_ending_after(&self, address: u64) -> Option<&Range<u64>> {
        self.0
            .get(self.0.partition_point(|stored| stored.end <= address))
    }
}

impl FromIterator<Range<u64>> for Ranges {
    fn from_iter<I: IntoIterator<Item = Range<u64>>>(ranges: I) -> Self {
        let mut ranges: Vec<_> = ranges
            .into_iter()
            .filter(|range| !range.is_empty())
            .collect();
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, previous| {
            let is_mergeable = next.start <= previous.end;
            if is_mergeable {
                previous.end = previous.end.max(next.end);
            }
            is_mergeable
        });
        Self(ranges)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
    #![proptest_config(ProptestConfig {
                rng_seed: RngSeed::Fixed(1),
                failure_persistence: None,
                ..Default::default()
            })]

            #[test]
            fn operations_match_naive_set(pairs in prop::collection::vec((0..40u64, 0..40u64), 0..6), query_start in 0..40u64, size in 0..8u64) {
                let ranges: Ranges = pairs.iter().map(|&(start, end)| start..end).collect();
                let is_member = |address| pairs.iter().any(|&(start, end)| start <= address && address < end);
                let query = query_start..query_start + size;
                prop_assert_eq!(ranges.contains(query_start), is_member(query_start));
                prop_assert_eq!(ranges.covers(&query), query.clone().all(is_member));
                prop_assert_eq!(ranges.overlaps(&query), query.clone().any(is_member));
                let intersection = ranges.intersection(&std::iter::once(query.clone()).collect());
                prop_assert!((0..50).all(|address| intersection.contains(address) == (query.contains(&address) && is_member(address))));
            }
        }
}
