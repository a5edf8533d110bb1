//! Decoding and encoding images.

use crate::error::{Result, ensure};
use crate::formats::image::{self, Options, Palette, jpeg, png};
use crate::interp::{Builtin, Call, Value};
use crate::tensor::ops::image::color::converted;
use crate::tensor::{DType, Dense, Job, Op, Operand, Tensor, TensorSpec, hash_of};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "io.decode_image(contents, channels=none, dtype=uint8, expand_animations=true, palette=none, \
                    apply_exif_orientation=false)",
        doc: "The pixels of a PNG, JPEG, BMP, GIF, WebP or TIFF as `[height, width, channels]`; a float dtype runs from 0 to 1.",
        example: r#"io.decode_image(io.read_file("data/shapes/ring/0.png"), channels=3)"#,
        run: |call| {
            let takes_first_frame = !call.arg::<bool>("expand_animations")?;
            let options = Options { palette: palette(call)?, takes_first_frame, ..Options::default() };
            call.arg("dtype").and_then(|dtype| decode(call, dtype, options))
        },
    },
    Builtin {
        signature: "io.decode_png(contents, channels=0, dtype=uint8, palette=none, apply_exif_orientation=false)",
        doc: "The same as `io.decode_image`.",
        example: r#"io.decode_png(io.read_file("data/shapes/ring/0.png"))"#,
        run: |call| {
            let options = Options { palette: palette(call)?, takes_first_frame: true, ..Options::default() };
            call.arg("dtype").and_then(|dtype| decode(call, dtype, options))
        },
    },
    Builtin {
        signature: "io.decode_jpeg(contents, channels=0, ratio=1, fancy_upscaling=true, try_recover_truncated=false, \
                    acceptable_fraction=1, dct_method=\"\", apply_exif_orientation=false)",
        doc: "The same as `io.decode_image`, in uint8; `ratio` shrinks a JPEG as it is decoded, which is quicker.",
        example: "io.decode_jpeg(io.encode_jpeg(zeros([8, 8, 3], uint8)))",
        run: |call| {
            let ratio: i64 = call.arg("ratio")?;
            ensure!(matches!(ratio, 1 | 2 | 4 | 8), "`ratio` can't be {ratio}"; "use 1, 2, 4 or 8");
            ensure!(!call.arg::<bool>("try_recover_truncated")?, "a cut JPEG is never recovered"; "drop it with `ignore_errors`");
            let is_accurate =
                call.choice("dct_method", &[("", false), ("INTEGER_FAST", false), ("INTEGER_ACCURATE", true)])?;
            let jpeg = jpeg::Method { is_accurate, smooths_color: call.arg("fancy_upscaling")?, ratio: ratio as u32 };
            decode(
                call,
                DType::UInt8,
                Options { jpeg, palette: Palette::Colors, takes_first_frame: true, ..Options::default() },
            )
        },
    },
    Builtin {
        signature: "io.encode_png(image, compression=-1)",
        doc: "A uint8 or uint16 image of 1 to 4 channels as the bytes of a PNG.",
        example: "io.encode_png(zeros([2, 2, 1], uint8))",
        run: |call| call.run(Encode(None), &["image"]),
    },
    Builtin {
        signature: "io.encode_jpeg(image, format=\"\", quality=95, progressive=false, optimize_size=false, chroma_downsampling=true)",
        doc: "A uint8 image of 1 or 3 channels as the bytes of a JPEG.",
        example: "io.encode_jpeg(zeros([8, 8, 3], uint8), quality=80)",
        run: |call| {
            call.choice("format", &[("", ()), ("grayscale", ()), ("rgb", ())])?;
            let quality: usize = call.arg("quality")?;
            ensure!(quality <= 100, "`quality` can't be {quality}"; "use a number from 0 to 100");
            let (progressive, optimize_size) = (call.arg("progressive")?, call.arg("optimize_size")?);
            let settings = jpeg::Settings {
                quality: quality as u8,
                progressive,
                optimize_size,
                chroma_downsampling: call.arg("chroma_downsampling")?,
            };
            call.run(Encode(Some(settings)), &["image"])
        },
    },
];

fn palette(call: &mut Call) -> Result<Palette> {
    match call.has("palette") {
        true => call.choice("palette", &[("colors", Palette::Colors), ("indices", Palette::Indices)]),
        false => Ok(Palette::Unstated),
    }
}

fn decode(call: &mut Call, dtype: DType, options: Options) -> Result<Value> {
    let mut channels = call.arg::<Option<usize>>("channels")?.filter(|&channels| channels > 0);
    ensure!(channels <= Some(4), "an image has at most 4 channels"; "use 1 for grey, 3 for RGB, or 0 for the file's own");
    ensure!(dtype.is_number(), "an image can't be {dtype}"; "use uint8, uint16 or float32");
    if options.palette == Palette::Indices {
        ensure!(*channels.get_or_insert(1) == 1, "a palette's indices are one channel"; "leave out `channels`");
    }
    let options = Options { channels, orients: call.arg("apply_exif_orientation")?, ..options };
    call.run(Decode { options, dtype }, &["contents"])
}

#[derive(Hash)]
struct Decode {
    options: Options,
    dtype: DType,
}

impl Op for Decode {
    fn settings(&self) -> Option<u64> {
        Some(hash_of(self))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("contents", "a string", |dtype| dtype == DType::String)?;
        inputs[0].require_scalar("contents")?;
        Ok(TensorSpec::dense(self.dtype, [None, None, self.options.channels]))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let pixels = image::decode(job.dense(0).bytes(), self.options)?;
        Ok(match (pixels.dtype(), self.dtype) {
            _ if self.options.palette == Palette::Indices => pixels.settled(self.dtype)?,
            // So that white stays white.
            (DType::UInt8, DType::UInt16) => {
                Dense::new(pixels.shape(), pixels.bytes().iter().map(|&value| u16::from(value) * 257).collect())
            }
            _ => converted(&pixels, self.dtype),
        }
        .into())
    }
}

/// As a JPEG with these settings, or else as a PNG.
struct Encode(Option<jpeg::Settings>);

impl Op for Encode {
    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        let (image, dims) = (&inputs[0].spec, inputs[0].dense_dims()?);
        let (dtypes, channels): (&[_], &[_]) =
            if self.0.is_some() { (&[DType::UInt8], &[1, 3]) } else { (&[DType::UInt8, DType::UInt16], &[1, 2, 3, 4]) };
        ensure!(dtypes.contains(&image.dtype), "cannot encode {image}"; "convert it with `image.convert_image_dtype(x, uint8)`");
        let fits = dims.len() == 3 && dims[2].is_none_or(|own| channels.contains(&own));
        ensure!(fits, "cannot encode {image}"; "it must be [height, width, channels], with channels among {channels:?}");
        Ok(TensorSpec::scalar(DType::Bytes))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let bytes =
            self.0.map_or_else(|| png::encode(job.dense(0)), |settings| jpeg::encode(job.dense(0), settings))?;
        Ok(Dense::string(&bytes).into())
    }
}
