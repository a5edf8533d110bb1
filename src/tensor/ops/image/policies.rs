//! RandAugment and TrivialAugment, with torchvision's operations and strengths.

use super::sizes;
use super::tone::Tone;
use super::warp::{Pose, Sampling};
use crate::tensor::{Dense, Philox};

const OPERATIONS: u64 = 14;

/// How far each operation goes at full strength.
pub struct Reach {
    shear: f64,
    /// In pixels, from the length of a side.
    shift: fn(f64) -> f64,
    degrees: f64,
    factor: f64,
    bits: f64,
}

pub const RAND_AUGMENT: Reach =
    Reach { shear: 0.3, shift: |side| side * 150.0 / 331.0, degrees: 30.0, factor: 0.9, bits: 4.0 };
pub const TRIVIAL_AUGMENT: Reach = Reach { shear: 0.99, shift: |_| 32.0, degrees: 135.0, factor: 0.99, bits: 6.0 };

impl Reach {
    /// One operation, drawn evenly, at a `strength` from 0 to 1 in either direction.
    pub fn changed(&self, image: &Dense, strength: f64, sampling: &Sampling, random: &mut Philox) -> Dense {
        let operation = random.below(OPERATIONS);
        let signed = if random.below(2) == 0 { strength } else { -strength };
        let [height, width, _] = sizes(image);
        let moved = |pose: Pose, about| sampling.warped(image, pose.about(about), [height, width]);
        let shear = (self.shear * signed).atan().to_degrees();
        let shift = |side: usize| ((self.shift)(side as f64) * signed).trunc();
        let factor = (1.0 + self.factor * signed) as f32;
        match operation {
            0 => moved(Pose { shear: [shear, 0.0], ..Pose::STILL }, [0.0; 2]),
            1 => moved(Pose { shear: [0.0, shear], ..Pose::STILL }, [0.0; 2]),
            2 => moved(Pose { translate: [shift(width), 0.0], ..Pose::STILL }, [0.0; 2]),
            3 => moved(Pose { translate: [0.0, shift(height)], ..Pose::STILL }, [0.0; 2]),
            4 => moved(Pose { angle: self.degrees * signed, ..Pose::STILL }, [width as f64 / 2.0, height as f64 / 2.0]),
            5 => Tone::Brightness(factor).of(image),
            6 => Tone::Saturation(factor).of(image),
            7 => Tone::Contrast(factor).of(image),
            8 => Tone::Sharpness(factor).of(image),
            9 => Tone::Posterize(8 - (self.bits * strength).round_ties_even() as u32).of(image),
            10 => Tone::Solarize(1.0 - strength as f32).of(image),
            11 => Tone::Autocontrast.of(image),
            12 => Tone::Equalize.of(image),
            _ => image.clone(),
        }
    }
}
