//! Affine maps of the plane, and images sampled through them. A pixel covers a unit square, so its centre is at a half.

use super::annotations::Geometric;
use super::{each_image, image_dims, sizes};
use crate::error::{Result, ensure};
use crate::tensor::number::with_width;
use crate::tensor::ops::random::generator;
use crate::tensor::ops::simd;
use crate::tensor::{DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

/// The rows that give the new x and y from the old x, y and 1.
#[derive(Clone, Copy)]
pub struct Affine(pub [[f64; 3]; 2]);

impl Affine {
    pub const IDENTITY: Affine = Affine([[1.0, 0.0, 0.0], [0.0, 1.0, 0.0]]);

    pub fn shift(right: f64, down: f64) -> Affine {
        Affine([[1.0, 0.0, right], [0.0, 1.0, down]])
    }

    /// From one height and width to another.
    pub fn stretch(from: [f64; 2], to: [f64; 2]) -> Affine {
        Affine([[to[1] / from[1], 0.0, 0.0], [0.0, to[0] / from[0], 0.0]])
    }

    pub fn then(self, next: Affine) -> Affine {
        let [first, second] = self.0;
        Affine(
            next.0.map(|[a, b, c]| [0, 1, 2].map(|at| a * first[at] + b * second[at] + if at == 2 { c } else { 0.0 })),
        )
    }

    pub fn of(self, [x, y]: [f64; 2]) -> [f64; 2] {
        self.0.map(|[a, b, c]| a * x + b * y + c)
    }

    /// Whether it turns a left hand into a right one.
    pub fn mirrors(self) -> bool {
        let [[a, b, _], [c, d, _]] = self.0;
        a * d < b * c
    }

    /// Whether it takes the top to the bottom.
    pub fn is_upside_down(self) -> bool {
        let [_, [across, down, _]] = self.0;
        down < -across.abs()
    }

    fn inverse(self) -> Affine {
        let [[a, b, right], [c, d, down]] = self.0;
        let area = a * d - b * c;
        Affine::shift(-right, -down).then(Affine([[d / area, -b / area, 0.0], [-c / area, a / area, 0.0]]))
    }
}

/// torchvision's parameters: degrees clockwise, pixels, a factor, and degrees along x and y.
#[derive(Clone, Copy)]
pub struct Pose {
    pub angle: f64,
    pub translate: [f64; 2],
    pub scale: f64,
    pub shear: [f64; 2],
}

impl Pose {
    pub const STILL: Pose = Pose { angle: 0.0, translate: [0.0; 2], scale: 1.0, shear: [0.0; 2] };

    pub fn about(self, [x, y]: [f64; 2]) -> Affine {
        let [angle, along_x, along_y] = [self.angle, self.shear[0], self.shear[1]].map(f64::to_radians);
        let (a, c) = ((angle - along_y).cos() / along_y.cos(), (angle - along_y).sin() / along_y.cos());
        let rows = [[a, -a * along_x.tan() - angle.sin(), 0.0], [c, -c * along_x.tan() + angle.cos(), 0.0]];
        let linear = Affine(rows.map(|row| row.map(|factor| factor * self.scale)));
        Affine::shift(-x, -y).then(linear).then(Affine::shift(x + self.translate[0], y + self.translate[1]))
    }
}

#[derive(Clone)]
pub struct Sampling {
    pub is_bilinear: bool,
    /// For where the image doesn't reach: one value, or one for each channel.
    pub fill: Vec<f64>,
}

impl Sampling {
    pub fn check(&self, images: &Operand) -> Result<()> {
        let fits = self.fill.len() == 1 || image_dims(images)?[2].is_none_or(|channels| channels == self.fill.len());
        ensure!(fits && !self.fill.is_empty(), "`fill` has {} values for {}", self.fill.len(), images.spec; "give one, or one for each channel");
        Ok(())
    }

    /// One image, moved by `map` into a frame of this size.
    pub fn warped(&self, image: &Dense, map: Affine, [height, width]: [usize; 2]) -> Dense {
        let own = sizes(image);
        let fill = Dense::vector(self.fill.iter().copied().cycle().take(own[2]).collect());
        let shape = [height, width, own[2]];
        if self.is_bilinear {
            let [values, fill] = [image, &fill].map(|tensor| tensor.cast(DType::Float32));
            return rounded(
                &Dense::new(&shape, bilinear(values.values(), own, map.inverse(), shape, fill.values())),
                image.dtype(),
            );
        }
        let fill = fill.cast(image.dtype());
        with_width!(image.dtype(), T => {
            let values = match own[2] {
                3 => nearest::<T>(image.values(), own, map.inverse(), shape, &fill.values()[..3]),
                _ => nearest::<T>(image.values(), own, map.inverse(), shape, fill.values()),
            };
            Dense::from_buffer(image.dtype(), &shape, values.into())
        })
    }
}

/// float32 `values` in `dtype`, to the nearest if it is an integer.
pub fn rounded(values: &Dense, dtype: DType) -> Dense {
    match dtype {
        DType::UInt8 => Dense::new(values.shape(), simd::map(values, nearest_level)),
        _ if dtype.is_integer() => Dense::new(values.shape(), simd::map(values, f32::round_ties_even)).cast(dtype),
        _ => values.cast(dtype),
    }
}

/// Adding 2^23 leaves the rounded number in the low bits, which vectorises where a cast doesn't.
#[inline(always)]
fn nearest_level(value: f32) -> u8 {
    (value.clamp(0.0, 255.0) + 8_388_608.0).to_bits() as u8
}

/// Inlined, so that the usual number of channels, which is the length of `fill`, is a constant.
#[inline(always)]
fn nearest<T: Copy + Default>(values: &[T], own: [usize; 3], back: Affine, shape: [usize; 3], fill: &[T]) -> Vec<T> {
    let mut out = vec![T::default(); shape.iter().product()];
    let (height, width) = (own[0] as f64, own[1] as f64);
    for (row, line) in out.chunks_exact_mut((shape[1] * fill.len()).max(1)).enumerate() {
        let [mut x, mut y] = back.of([0.5, row as f64 + 0.5]);
        for pixel in line.chunks_exact_mut(fill.len()) {
            let is_inside = (0.0..width).contains(&x) && (0.0..height).contains(&y);
            let start = || (y as u32 as usize * own[1] + x as u32 as usize) * fill.len();
            pixel.copy_from_slice(if is_inside { &values[start()..][..fill.len()] } else { fill });
            (x, y) = (x + back.0[0][0], y + back.0[1][0]);
        }
    }
    out
}

fn bilinear(values: &[f32], own: [usize; 3], back: Affine, shape: [usize; 3], fill: &[f32]) -> Vec<f32> {
    let pixel = |x: f64, y: f64| match (0.0..own[1] as f64).contains(&x) && (0.0..own[0] as f64).contains(&y) {
        true => &values[(y as usize * own[1] + x as usize) * own[2]..][..own[2]],
        false => fill,
    };
    let mut out = Vec::with_capacity(shape.iter().product());
    for (row, column) in (0..shape[0]).flat_map(|row| (0..shape[1]).map(move |column| (row, column))) {
        let [x, y] = back.of([column as f64 + 0.5, row as f64 + 0.5]).map(|place| place - 0.5);
        let (left, top) = (x.floor(), y.floor());
        let (right, down) = ((x - left) as f32, (y - top) as f32);
        let [a, b, c, d] = [(0.0, 0.0), (1.0, 0.0), (0.0, 1.0), (1.0, 1.0)].map(|(x, y)| pixel(left + x, top + y));
        let between = |from: f32, to: f32, share: f32| from + (to - from) * share;
        out.extend((0..own[2]).map(|at| between(between(a[at], b[at], right), between(c[at], d[at], right), down)));
    }
    out
}

/// Ranges to draw a [`Pose`] from. The shifts are shares of the width and the height.
#[derive(Clone, Copy)]
pub struct Poses {
    pub angle: [f64; 2],
    pub translate: [f64; 2],
    pub scale: [f64; 2],
    pub shear: [[f64; 2]; 2],
}

/// Moves images about their centres. Inputs: with `poses`, a key and images; else images, and a pose as six float64 numbers.
pub struct Warp {
    pub poses: Option<Poses>,
    pub sampling: Sampling,
}

impl Warp {
    /// The map of each image in turn.
    fn maps(&self, inputs: &[&Dense]) -> impl FnMut() -> Affine {
        let [height, width, _] = sizes(inputs[self.image()]).map(|side| side as f64);
        let mut drawing = self.poses.map(|poses| (poses, generator(inputs[0])));
        move || {
            let pose = match &mut drawing {
                Some((poses, random)) => Pose {
                    angle: random.between(poses.angle),
                    translate: [poses.translate[0] * width, poses.translate[1] * height]
                        .map(|most| random.between([-most, most]).round()),
                    scale: random.between(poses.scale),
                    shear: poses.shear.map(|range| random.between(range)),
                },
                None => {
                    let &[angle, right, down, scale, along_x, along_y] = inputs[1].values() else {
                        unreachable!("six numbers")
                    };
                    Pose { angle, translate: [right, down], scale, shear: [along_x, along_y] }
                }
            };
            pose.about([width / 2.0, height / 2.0])
        }
    }
}

impl Op for Warp {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let images = &inputs[self.image()];
        image_dims(images)?;
        self.sampling.check(images)?;
        if let (None, Some(pose)) = (self.poses, inputs[1].value) {
            let numbers: &[f64] = pose.flat_values().values();
            ensure!(numbers.iter().all(|number| number.is_finite()) && numbers[3] > 0.0, "cannot move an image by {numbers:?}"; "use finite numbers, and a positive scale");
        }
        Ok(images.spec.clone())
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let inputs = [job.dense(0), job.dense(1)];
        let [height, width, _] = sizes(inputs[self.image()]);
        let mut next_map = self.maps(&inputs);
        Ok(each_image(inputs[self.image()], |image| self.sampling.warped(image, next_map(), [height, width])).into())
    }
}

impl Geometric for Warp {
    fn image(&self) -> usize {
        self.poses.is_some().into()
    }

    fn map(&self, inputs: &[&Dense], _: [f64; 2], _: [f64; 2]) -> Affine {
        self.maps(inputs)()
    }
}
