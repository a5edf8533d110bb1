//! The engine's property: on random pipelines, every chunk size and thread count gives what a plain model gives.

mod model;
mod pipeline;

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use self::pipeline::{Pipeline, pipelines};
use crate::plan::Size;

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
    fn stopping_and_resuming_cannot_be_observed(pipeline in pipelines(), stops in prop::collection::vec(0..60usize, 1..6)) {
        prop_assert_eq!(pipeline.run_with_stops(&stops, HORIZON), model::run(&pipeline, 0).take(HORIZON).collect::<Vec<_>>());
    }

    #[test]
    fn a_shuffle_in_memory_skips_to_any_place(rows in 0..3000u64, buffer in 1..40usize, skipped in 0..3100usize) {
        let shuffled = Pipeline::Shuffle(Box::new(Pipeline::Slices(rows)), buffer, 1);
        let expected: Vec<_> = model::run(&shuffled, 0).skip(skipped).take(60).collect();
        prop_assert_eq!(Pipeline::Skip(Box::new(shuffled), skipped as u64).run(0, 64, 1, 60), expected);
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
