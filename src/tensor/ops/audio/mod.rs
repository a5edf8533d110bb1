//! Operations on sounds: float32 tensors of `[samples, channels]`, or of `[samples]`.

pub mod augment;
pub mod resample;

use crate::tensor::Dense;

/// The mean of its channels, as a vector.
pub fn mono(sound: &Dense) -> Dense {
    match sound.row_size() {
        1 => sound.clone().reshaped(&[sound.size()]),
        channels => Dense::vector(
            sound
                .values::<f32>()
                .chunks_exact(channels)
                .map(|frame| frame.iter().sum::<f32>() / channels as f32)
                .collect(),
        ),
    }
}
