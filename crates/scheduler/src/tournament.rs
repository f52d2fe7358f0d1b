//! The least of a fixed number of scores, any of which may change or be absent.

use std::hint::select_unpredictable;
use std::iter::repeat_n;

/// Compared as one number, which takes no branch.
pub(crate) type Score = (u128, u128);

const ABSENT: Score = (u128::MAX, u128::MAX);

/// A complete binary tree in an array: the children of `i` are `2i` and `2i + 1`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Tournament {
    /// The length is a power of two, unless there are none.
    scores: Vec<Score>,
    /// For each subtree, the position of its least score.
    winners: Vec<u32>,
}

#[expect(clippy::needless_bitwise_bool, reason = "a branch here is mispredicted half the time")]
fn is_less(own: Score, other: Score) -> bool {
    (own.0 < other.0) | ((own.0 == other.0) & (own.1 < other.1))
}

impl Tournament {
    pub(crate) fn of_size(scores: usize) -> Self {
        if scores == 0 {
            return Self::default();
        }
        let width = scores.next_power_of_two();
        let mut winners: Vec<_> = repeat_n(0, width).chain(0..).take(2 * width).collect();
        for index in (1..width).rev() {
            winners[index] = winners[2 * index];
        }
        Self { scores: vec![ABSENT; width], winners }
    }

    /// The position of the least score, or of the first among equals.
    pub(crate) fn least(&self) -> Option<usize> {
        let position = *self.winners.get(1)? as usize;
        (self.scores[position] != ABSENT).then_some(position)
    }

    pub(crate) fn set(&mut self, position: usize, score: Option<Score>) {
        let score = score.unwrap_or(ABSENT);
        if std::mem::replace(&mut self.scores[position], score) == score {
            return;
        }
        let (scores, winners) = (&self.scores[..], &mut self.winners[..]);
        let mut index = scores.len() + position;
        let mut winner = winners[index];
        while index > 1 {
            let rival = winners[index ^ 1];
            let (left, right) = (winner.min(rival), winner.max(rival));
            let is_right = is_less(scores[right as usize], scores[left as usize]);
            winner = select_unpredictable(is_right, right, left);
            index /= 2;
            winners[index] = winner;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn it_agrees_with_a_scan(size in 1..20_usize, steps: Vec<(usize, Option<(bool, bool)>)>) {
            let (mut tournament, mut scores) = (Tournament::of_size(size), vec![None; size]);
            for (position, score) in steps {
                let score = score.map(|(high, low)| (high.into(), low.into()));
                tournament.set(position % size, score);
                scores[position % size] = score;
                let present = (0..size).filter(|position| scores[*position].is_some());
                prop_assert_eq!(tournament.least(), present.min_by_key(|position| scores[*position]));
            }
        }
    }
}
