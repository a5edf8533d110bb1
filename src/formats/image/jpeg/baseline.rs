//! The markers and blocks of a sound, sequential, 8-bit JPEG in one scan. Anything else gives none.

use libjpeg_turbo_rs::simd;

use super::color::{Plane, to_rgb};
use super::entropy::{Bits, Code, ZIGZAG, unstuffed};
use crate::tensor::Dense;
use crate::tensor::ops::simd::widest;

const FRAME: u8 = 0xc0;
const CODES: u8 = 0xc4;
const SCAN: u8 = 0xda;
const QUANTIZERS: u8 = 0xdb;
const RESTART_INTERVAL: u8 = 0xdd;
const COMMENT: u8 = 0xfe;

/// What each coefficient of a block is multiplied by, in row-major order.
type Multipliers = [u16; 64];

/// What comes before the scan.
#[derive(Default)]
struct Header<'a> {
    frame: &'a [u8],
    multipliers: [Option<Multipliers>; 4],
    /// For a block's first coefficient, and for its others.
    codes: [[Option<Code>; 4]; 2],
    restart_interval: usize,
}

struct Component<'a> {
    /// Its blocks across and down one unit of the scan.
    blocks: [usize; 2],
    multipliers: &'a Multipliers,
    codes: [&'a Code; 2],
    plane: Plane,
}

/// The caller has found the file to be grey or YCbCr, and its size to be within the limit.
pub fn decode(bytes: &[u8], as_grey: bool) -> Option<Dense> {
    let (mut header, mut rest) = (Header::default(), bytes.get(2..)?);
    loop {
        let (&[0xff, marker, high, low], after) = rest.split_first_chunk()? else { return None };
        let body;
        (body, rest) = after.split_at_checked(usize::from(u16::from_be_bytes([high, low])).checked_sub(2)?)?;
        match marker {
            SCAN => return header.decode_scan(body, rest, as_grey),
            _ => header.take(marker, body)?,
        }
    }
}

impl<'a> Header<'a> {
    fn take(&mut self, marker: u8, mut body: &'a [u8]) -> Option<()> {
        match marker {
            FRAME if self.frame.is_empty() => self.frame = body,
            QUANTIZERS => {
                while let Some((&slot, rest)) = body.split_first() {
                    let steps;
                    (steps, body) = rest.split_first_chunk::<64>()?;
                    let multipliers = self.multipliers.get_mut(usize::from(slot))?.insert([0; 64]);
                    for (&step, place) in steps.iter().zip(ZIGZAG) {
                        multipliers[usize::from(place)] = step.into();
                    }
                }
            }
            CODES => {
                while let Some((&slot, rest)) = body.split_first() {
                    let (counts, rest) = rest.split_first_chunk::<16>()?;
                    let symbols;
                    (symbols, body) = rest.split_at_checked(counts.iter().map(|&count| usize::from(count)).sum())?;
                    let (class, slot) = (usize::from(slot >> 4), usize::from(slot & 15));
                    *self.codes.get_mut(class)?.get_mut(slot)? = Some(Code::new(counts, symbols, class == 0)?);
                }
            }
            RESTART_INTERVAL => self.restart_interval = u16::from_be_bytes(body.try_into().ok()?).into(),
            0xe0..=0xef | COMMENT => {}
            _ => return None,
        }
        Some(())
    }

    fn decode_scan(&self, scan: &[u8], data: &[u8], as_grey: bool) -> Option<Dense> {
        let ([8, h1, h0, w1, w0, count, declared @ ..], [scanned_count, scanned @ .., 0, 63, 0]) = (self.frame, scan)
        else {
            return None;
        };
        let [height, width] = [[*h1, *h0], [*w1, *w0]].map(|side| usize::from(u16::from_be_bytes(side)));
        let ((declared, []), (scanned, [])) = (declared.as_chunks::<3>(), scanned.as_chunks::<2>()) else {
            return None;
        };
        let unit = match declared {
            [[_, 0x11, _]] => [1, 1],
            [[_, blocks @ (0x11 | 0x21 | 0x22), _], [_, 0x11, _], [_, 0x11, _]] => {
                [blocks >> 4, blocks & 15].map(usize::from)
            }
            _ => return None,
        };
        let counts_agree = [usize::from(*count), usize::from(*scanned_count), scanned.len()] == [declared.len(); 3];
        // A block takes at least two bits. And libjpeg doesn't smooth the colour of the narrowest images.
        if !counts_agree || height == 0 || width <= 4 || height * width / 256 > data.len() {
            return None;
        }
        let units = [width.div_ceil(8 * unit[0]), height.div_ceil(8 * unit[1])];
        let mut components = Vec::new();
        for (&[id, _, quantizer], &[scanned_id, codes]) in declared.iter().zip(scanned) {
            let code = |class: usize, slot: u8| self.codes[class].get(usize::from(slot))?.as_ref();
            let blocks = if components.is_empty() { unit } else { [1, 1] };
            components.push(Component {
                blocks,
                multipliers: self.multipliers.get(usize::from(quantizer)).filter(|_| id == scanned_id)?.as_ref()?,
                codes: [code(0, codes >> 4)?, code(1, codes & 15)?],
                plane: Plane::new(8 * units[0] * blocks[0], 8 * units[1] * blocks[1]),
            });
        }
        widest(
            #[inline(always)]
            || self.decode_units(data, units, &mut components),
        )?;
        Some(match &components[..] {
            [luma, blue, red] if !as_grey => to_rgb([&luma.plane, &blue.plane, &red.plane], unit, height, width),
            all => Dense::new(
                &[height, width, 1],
                (0..height).flat_map(|row| &all[0].plane.row(row)[..width]).copied().collect(),
            ),
        })
    }

    #[inline(always)]
    fn decode_units(&self, data: &[u8], [across, down]: [usize; 2], components: &mut [Component]) -> Option<()> {
        let (bytes, runs) = unstuffed(data)?;
        let total = across * down;
        let interval = if self.restart_interval == 0 { usize::MAX } else { self.restart_interval };
        let inverse_transform = simd::detect().idct_islow;
        let mut pixels = [0; 64];
        if runs.len() != total.div_ceil(interval) {
            return None;
        }
        for (number, run) in runs.into_iter().enumerate() {
            let (mut bits, mut predictions) = (Bits::new(&bytes[run.start..]), [0; 3]);
            for unit in (number * interval..total).take(interval) {
                for (component, prediction) in components.iter_mut().zip(&mut predictions) {
                    let [wide, high] = component.blocks;
                    for (y, x) in (0..high).flat_map(|y| (0..wide).map(move |x| (y, x))) {
                        let block = bits.block(component.codes, prediction)?;
                        inverse_transform(block.first_chunk()?, component.multipliers, &mut pixels);
                        component.plane.put(8 * (unit % across * wide + x), 8 * (unit / across * high + y), &pixels);
                    }
                }
            }
            if bits.bytes_used() != run.len() {
                return None;
            }
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use libjpeg_turbo_rs::{DctMethod, Decoder, Encoder, PixelFormat, Subsampling};

    use crate::tensor::mix;

    #[test]
    fn it_gives_the_pixels_of_libjpeg() {
        for seed in 0..120 {
            let pick = |salt, count: usize| mix(seed, salt) as usize % count;
            let (height, width, is_grey) = (1 + pick(1, 40), 5 + pick(2, 40), pick(3, 4) == 0);
            let (format, channels) = if is_grey { (PixelFormat::Grayscale, 1) } else { (PixelFormat::Rgb, 3) };
            let pixels: Vec<_> =
                (0..height * width * channels).map(|at| (60 + at % 61 + pick(at as u64, 70)) as u8).collect();
            let subsampling =
                [Subsampling::S444, Subsampling::S422, Subsampling::S420][if is_grey { 0 } else { pick(4, 3) }];
            let file = Encoder::new(&pixels, width, height, format)
                .quality(30 + pick(5, 71) as u8)
                .subsampling(subsampling)
                .optimize_huffman(pick(6, 2) == 0)
                .restart_blocks(pick(7, 4) as u16)
                .encode()
                .unwrap();
            let mut decoder = Decoder::new(&file).unwrap();
            decoder.set_output_format(format);
            decoder.set_dct_method(DctMethod::IsLow);
            assert_eq!(
                super::decode(&file, is_grey).unwrap().bytes(),
                decoder.decode_image().unwrap().data,
                "seed {seed}"
            );
        }
    }
}
