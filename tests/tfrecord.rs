//! What the command makes of a damaged TFRecord file.

mod common;

use std::fs;

use common::{tfp, transcript};

/// Ten records.
const RIDES: &[u8] = include_bytes!("../examples/data/rides.tfrecord");

fn offset_of(record: usize) -> usize {
    (0..record).fold(0, |at, _| at + 16 + u64::from_le_bytes(*RIDES[at..].first_chunk().unwrap()) as usize)
}

/// Runs a script beside a file `data`.
fn run(data: &[u8], script: &str) -> (Option<i32>, String) {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("data"), data).unwrap();
    transcript(tfp(folder.path(), &["-e", script]))
}

#[test]
fn a_flipped_payload_byte_costs_one_record() {
    let mut data = RIDES.to_vec();
    data[offset_of(3) + 20] ^= 0xff;
    for reader in ["read_tfrecord", "read_examples"] {
        let (status, output) = run(&data, &format!("{reader}('data') |> ignore_errors |> count"));
        assert_eq!(status, Some(0), "{output}");
        assert!(output.lines().any(|line| line == "9"), "{output}");
        assert!(output.contains("dropped 1 element") && output.contains("record 3 of \"data\" is corrupt"), "{output}");
    }
}

#[test]
fn a_cut_inside_a_header_is_an_error() {
    let (status, output) = run(&RIDES[..offset_of(3) + 5], "count(read_tfrecord('data'))");
    assert_eq!(status, Some(1));
    assert!(output.contains("\"data\" ends inside the header of record 3, after 5 bytes"), "{output}");
}

#[test]
fn a_header_that_claims_an_exabyte_is_refused() {
    let length = (1u64 << 60).to_le_bytes();
    let checksum = crc32c::crc32c(&length).rotate_right(15).wrapping_add(0xa282_ead8).to_le_bytes();
    let (status, output) = run(&[RIDES, &length, &checksum].concat(), "count(read_examples('data'))");
    assert_eq!(status, Some(1));
    assert!(output.contains("record 10 of \"data\" needs 1.2 EB, over the limit"), "{output}");
}
