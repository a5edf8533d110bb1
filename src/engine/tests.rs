//! The engine's property: on random pipelines, every chunk size and thread count gives what a plain model gives.

mod model;
mod pipeline;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::pipeline::{Pipeline, pipelines};
use super::Size;

/// The outcome is compared this far, since a pipeline may be endless.
const HORIZON: usize = 300;

proptest! {
    #![proptest_config(Config { cases: 400, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn chunks_and_threads_cannot_be_observed(pipeline in pipelines(), epoch in 0..3u64) {
        let expected: Vec<_> = model::run(&pipeline, epoch).take(HORIZON).collect();
        for (chunk_rows, threads) in [(1, 1), (3, 1), (4, 3), (64, 2), (4096, 1), (4096, 4)] {
            let actual = pipeline.run(epoch, chunk_rows, threads, HORIZON);
            prop_assert_eq!(&actual, &expected, "with chunks of {} on {} threads", chunk_rows, threads);
        }
    }

    #[test]
    fn a_stated_size_and_skipping_agree_with_reading(pipeline in pipelines(), skipped in 0..40usize) {
        let expected: Vec<_> = model::run(&pipeline, 0).take(HORIZON).collect();
        prop_assume!(expected.iter().all(Option::is_some) && !pipeline.can_fail());
        match pipeline.build().size {
            Size::Exactly(size) => prop_assert_eq!(expected.len(), HORIZON.min(size as usize)),
            Size::Endless => prop_assert_eq!(expected.len(), HORIZON),
            Size::Unknown => {}
        }
        let rest = Pipeline::Skip(Box::new(pipeline), skipped as u64).run(0, 5, 2, HORIZON - skipped);
        prop_assert_eq!(&rest[..], &expected[skipped.min(expected.len())..]);
    }
}
