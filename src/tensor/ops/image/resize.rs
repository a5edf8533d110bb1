//! Resizing, with TensorFlow's half-pixel centres and its kernels.

use std::f32::consts::PI;

use wide::f32x4;

use super::annotations::Geometric;
use super::geometry::reframed;
use super::warp::Affine;
use super::{image_dims, sizes, with_sides};
use crate::error::{Result, ensure};
use crate::tensor::number::{Native, dispatch};
use crate::tensor::ops::simd::widest;
use crate::tensor::{Batching, DType, Dense, Job, Op, Operand, Tensor, TensorSpec};

#[derive(Clone, Copy, PartialEq)]
pub enum Method {
    Bilinear,
    Nearest,
    Bicubic,
    Area,
    /// With this radius.
    Lanczos(u8),
    Gaussian,
    Mitchell,
}

/// Inputs: images, and their new height and width.
#[derive(Clone, Copy)]
pub struct Resize {
    pub method: Method,
    /// Whether shrinking widens the kernel to cover every source pixel.
    pub antialias: bool,
    /// Whether the size is a box to fit in.
    pub keep_aspect: bool,
}

/// For each position of the result along one axis: its first source position, and `count` weights from there.
struct Taps {
    starts: Vec<usize>,
    count: usize,
    weights: Vec<f32>,
}

fn keys_cubic(distance: f32) -> f32 {
    match distance.abs() {
        x @ ..1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x @ ..2.0 => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
        _ => 0.0,
    }
}

fn mitchell_cubic(distance: f32) -> f32 {
    match distance.abs() {
        x @ ..1.0 => (7.0 / 6.0 * x - 2.0) * x * x + 8.0 / 9.0,
        x @ ..2.0 => ((-7.0 / 18.0 * x + 2.0) * x - 10.0 / 3.0) * x + 16.0 / 9.0,
        _ => 0.0,
    }
}

fn lanczos(distance: f32, radius: f32) -> f32 {
    let sinc = |x: f32| if x < 1e-3 { 1.0 } else { (PI * x).sin() / (PI * x) };
    if distance.abs() > radius { 0.0 } else { sinc(distance.abs()) * sinc(distance.abs() / radius) }
}

impl Resize {
    fn taps(self, from: usize, to: usize) -> Taps {
        let scale = from as f32 / to as f32;
        let stretch = if self.antialias { scale.max(1.0) } else { 1.0 };
        let radius = match self.method {
            Method::Bicubic | Method::Mitchell => 2.0 * stretch,
            Method::Lanczos(radius) => f32::from(radius) * stretch,
            Method::Gaussian => 1.5 * stretch,
            Method::Area => (scale + 1.0) / 2.0,
            _ => stretch,
        };
        let count = ((2.0 * radius).ceil() as usize).min(from);
        let mut taps = Taps { starts: Vec::with_capacity(to), count, weights: Vec::with_capacity(to * count) };
        for position in 0..to {
            let mut centre = (position as f32 + 0.5) * scale - 0.5;
            if self.method == Method::Bicubic && !self.antialias {
                // TensorFlow looks its weights up in a table of 1,024 steps.
                centre = centre.floor() + ((centre - centre.floor()) * 1024.0).round_ties_even() / 1024.0;
            }
            let start = (((centre - radius).floor() + 1.0) as usize).min(from - count);
            let weight = |source: usize| match (self.method, source as f32 - centre) {
                (Method::Bicubic, distance) => keys_cubic(distance / stretch),
                (Method::Mitchell, distance) => mitchell_cubic(distance / stretch),
                (Method::Lanczos(lobes), distance) => lanczos(distance / stretch, lobes.into()),
                (Method::Gaussian, distance) if distance.abs() >= radius => 0.0,
                (Method::Gaussian, distance) => (-2.0 * (distance / stretch).powi(2)).exp(),
                (Method::Area, distance) => (radius - distance.abs()).clamp(0.0, scale.min(1.0)),
                (_, distance) => (1.0 - distance.abs() / stretch).max(0.0),
            };
            let total: f32 = (start..start + count).map(weight).sum();
            taps.weights.extend((start..start + count).map(|source| weight(source) / total));
            taps.starts.push(start);
        }
        taps
    }

    fn dtype(self, images: &Operand) -> DType {
        if self.method == Method::Nearest { images.dtype } else { DType::Float32 }
    }

    /// `images` must have pixels. Only `Nearest` keeps their dtype; the others give float32.
    pub fn to(self, images: &Dense, [height, width]: [usize; 2]) -> Dense {
        let [own_height, own_width, channels] = sizes(images);
        let shape = [&images.shape()[..images.rank() - 3], &[height, width, channels]].concat();
        if self.method == Method::Nearest {
            let nearest = |from: usize, to: usize| {
                (0..to).map(move |at| (((at as f32 + 0.5) * (from as f32 / to as f32)) as usize).min(from - 1))
            };
            let count = images.size() / (own_height * own_width * channels);
            let rows =
                (0..count).flat_map(|image| nearest(own_height, height).map(move |row| image * own_height + row));
            let pixels = rows.flat_map(|row| nearest(own_width, width).map(move |column| row * own_width + column));
            return images
                .clone()
                .reshaped(&[images.size() / channels, channels])
                .take(&pixels.collect::<Vec<_>>())
                .reshaped(&shape);
        }
        let (down, across) = (self.taps(own_height, height), self.taps(own_width, width));
        let images = &if images.dtype() == DType::UInt8 { images.clone() } else { images.cast(DType::Float32) };
        Dense::new(
            &shape,
            dispatch!(images.dtype(), T => blend::<T>(images, &down, &across); UInt8 => u8, Float32 => f32),
        )
    }
}

/// Blends whole rows first, which vectorises, and then the pixels of each blended row.
fn blend<T: Native + Into<f32>>(images: &Dense, down: &Taps, across: &Taps) -> Vec<f32> {
    let [height, width, channels] = sizes(images);
    let (line, count) = (width * channels, images.size() / (height * width * channels));
    let out_line = across.starts.len() * channels;
    // Both have a value to spare, so that three channels can be handled as a vector of four.
    let (mut row, mut out) = (vec![0f32; line + 1], vec![0f32; out_line + 1]);
    let mut result = Vec::with_capacity(count * down.starts.len() * out_line);
    for image in images.values::<T>().chunks_exact(height * line) {
        for (&start, weights) in down.starts.iter().zip(down.weights.chunks_exact(down.count)) {
            widest(
                #[inline(always)]
                || blend_rows(&image[start * line..], weights, &mut row[..line]),
            );
            match (channels, across.count) {
                (3, 2) => blend_colors(&row, across, 2, &mut out),
                (3, 3) => blend_colors(&row, across, 3, &mut out),
                (3, 4) => blend_colors(&row, across, 4, &mut out),
                (3, 5) => blend_colors(&row, across, 5, &mut out),
                (3, taps) => blend_colors(&row, across, taps, &mut out),
                _ => blend_pixels(&row, across, channels, &mut out),
            }
            result.extend_from_slice(&out[..out_line]);
        }
    }
    result
}

#[inline(always)]
fn blend_rows<T: Native + Into<f32>>(rows: &[T], weights: &[f32], out: &mut [f32]) {
    if let &[upper, lower] = weights
        && upper != 0.0
        && lower != 0.0
    {
        let pairs = rows.iter().zip(&rows[out.len()..]);
        return out.iter_mut().zip(pairs).for_each(|(sum, (&a, &b))| *sum = upper * a.into() + lower * b.into());
    }
    out.fill(0.0);
    for (source, &weight) in rows.chunks_exact(out.len()).zip(weights).filter(|&(_, &weight)| weight != 0.0) {
        out.iter_mut().zip(source).for_each(|(sum, &value)| *sum += weight * value.into());
    }
}

/// Inlined, so that the usual number of taps is a constant.
#[inline(always)]
fn blend_colors(row: &[f32], across: &Taps, taps: usize, out: &mut [f32]) {
    for (pixel, (&start, weights)) in across.starts.iter().zip(across.weights.chunks_exact(taps)).enumerate() {
        let sources = &row[3 * start..][..3 * taps + 1];
        let term = |tap: usize| f32x4::from_array(std::array::from_fn(|lane| sources[3 * tap + lane])) * weights[tap];
        out[3 * pixel..][..4].copy_from_slice(&(1..taps).fold(term(0), |sum, tap| sum + term(tap)).to_array());
    }
}

fn blend_pixels(row: &[f32], across: &Taps, channels: usize, out: &mut [f32]) {
    out.fill(0.0);
    for ((&start, weights), pixel) in
        across.starts.iter().zip(across.weights.chunks_exact(across.count)).zip(out.chunks_exact_mut(channels))
    {
        for (source, &weight) in row[start * channels..].chunks_exact(channels).zip(weights) {
            pixel.iter_mut().zip(source).for_each(|(sum, &value)| *sum += weight * value);
        }
    }
}

/// The spec of `images` resized to the operand `size`.
fn resized_spec(images: &Operand, size: &Operand, keep_aspect: bool) -> Result<TensorSpec> {
    let ([height, width, _], wanted) = (image_dims(images)?, size.sizes("size")?);
    ensure!(height != Some(0) && width != Some(0), "cannot resize {}, which has no pixels", images.spec; "filter out empty images");
    ensure!(wanted.len() == 2 && !wanted.contains(&Some(0)), "`size` must be a positive height and width"; "write it like `[224, 224]`");
    let sides = match (height.zip(width), wanted[0].zip(wanted[1])) {
        _ if !keep_aspect => [wanted[0], wanted[1]],
        (Some((height, width)), Some((most_height, most_width))) => {
            let scale = f32::min(most_height as f32 / height as f32, most_width as f32 / width as f32);
            [height, width].map(|side| Some(((scale * side as f32).round_ties_even() as usize).max(1)))
        }
        _ => [None, None],
    };
    Ok(with_sides(images, sides).with_dtype(DType::Float32))
}

impl Op for Resize {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        Ok(resized_spec(&inputs[0], &inputs[1], self.keep_aspect)?.with_dtype(self.dtype(&inputs[0])))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let shape = job.shape();
        Ok(self.to(job.dense(0), [shape[shape.len() - 3], shape[shape.len() - 2]]).into())
    }

    fn batching(&self, varies: &[bool]) -> Batching {
        Batching::Leading.if_only_first(varies)
    }
}

impl Geometric for Resize {
    fn map(&self, _: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine {
        Affine::stretch(from, to)
    }
}

/// Keeps the aspect. Inputs: images, and the length of their shorter side.
pub struct ResizeShorterSide {
    pub resize: Resize,
    pub most_longer: Option<usize>,
}

impl Op for ResizeShorterSide {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let ([height, width, _], wanted) = (image_dims(&inputs[0])?, inputs[1].count("size")?);
        resized_spec(&inputs[0], &Operand::of(&Dense::sizes([wanted.unwrap_or(1); 2]).into()), false)?;
        let sides = height.zip(width).zip(wanted).map(|((height, width), wanted)| {
            let scaled = |side: usize, to: usize, from: usize| (side as f64 * to as f64 / from as f64) as usize;
            let mut sides = [wanted, scaled(height.max(width), wanted, height.min(width))];
            if let Some(most) = self.most_longer.filter(|&most| sides[1] > most) {
                sides = [scaled(sides[0], most, sides[1]).max(1), most];
            }
            if height <= width { sides } else { [sides[1], sides[0]] }
        });
        Ok(with_sides(&inputs[0], [0, 1].map(|axis| Some(sides?[axis]))).with_dtype(self.resize.dtype(&inputs[0])))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        self.resize.run(job)
    }
}

impl Geometric for ResizeShorterSide {
    fn map(&self, _: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine {
        Affine::stretch(from, to)
    }
}

/// Keeps the aspect, and pads with zeros. Inputs: images, and the height and width of the result.
pub struct ResizeWithPad(pub Resize);

/// Along each axis, the margin before the image and its length.
fn letterbox(from: [f64; 2], to: [f64; 2]) -> [[f64; 2]; 2] {
    let ratio = f32::max(from[0] as f32 / to[0] as f32, from[1] as f32 / to[1] as f32);
    [0, 1].map(|axis| {
        let length = f64::from(from[axis] as f32 / ratio);
        [((to[axis] - length) / 2.0).floor().max(0.0), length.floor().clamp(1.0, to[axis])]
    })
}

impl Op for ResizeWithPad {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        self.0.spec(inputs)
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let ([height, width, _], size) = (sizes(job.dense(0)), job.dense(1).ints());
        let [down, across] = letterbox([height as f64, width as f64], [size[0] as f64, size[1] as f64]);
        let resized = self.0.to(job.dense(0), [down[1] as usize, across[1] as usize]);
        Ok(reframed(&resized, (-down[0] as i64, size[0]), (-across[0] as i64, size[1])).into())
    }
}

impl Geometric for ResizeWithPad {
    fn map(&self, _: &[&Dense], from: [f64; 2], to: [f64; 2]) -> Affine {
        let [down, across] = letterbox(from, to);
        Affine::stretch(from, [down[1], across[1]]).then(Affine::shift(across[0], down[0]))
    }
}
