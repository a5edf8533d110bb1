//! Decoding and encoding images.

use std::sync::Arc;

use crate::error::{Result, ensure};
use crate::formats::image::labels::Canvases;
use crate::formats::image::{self, Options, Palette, jpeg, png};
use crate::interp::{Builtin, Call, Term, Value};
use crate::tensor::{DType, Dense, Job, Op, Operand, Tensor, TensorSpec, hash_of};

pub const BUILTINS: &[Builtin] = &[
    Builtin {
        signature: "io.decode_image(contents, channels=none, dtype=none, expand_animations=true, palette=none, \
                    apply_exif_orientation=none)",
        doc: "The pixels of a PNG, JPEG, BMP, GIF, WebP or TIFF as `[height, width, channels]`, in uint8 unless a \
            dtype is given.",
        example: r#"io.decode_image(io.read_file("data/shapes/ring/0.png"), channels=3)"#,
        run: |call| {
            let options = Options { takes_first_frame: !call.arg::<bool>("expand_animations")?, ..options(call)? };
            decode(call, options, false)
        },
    },
    Builtin {
        signature: "io.decode_pages(contents, channels=none, dtype=none, palette=none, apply_exif_orientation=none)",
        doc: "All the pages of a TIFF as `[pages, height, width, channels]`; any other image is one page.",
        example: r#"io.decode_pages(io.read_file("data/shapes/ring/0.png"))"#,
        run: |call| options(call).and_then(|options| decode(call, options, true)),
    },
    Builtin {
        signature: "io.decode_png(contents, channels=0, dtype=none, palette=none, apply_exif_orientation=none)",
        doc: "The same as `io.decode_image`.",
        example: r#"io.decode_png(io.read_file("data/shapes/ring/0.png"))"#,
        run: |call| options(call).and_then(|options| decode(call, options, false)),
    },
    Builtin {
        signature: "io.decode_jpeg(contents, channels=0, ratio=1, fancy_upscaling=true, try_recover_truncated=false, \
                    acceptable_fraction=1, dct_method=\"\", apply_exif_orientation=none)",
        doc: "The same as `io.decode_image`, in uint8; `ratio` shrinks a JPEG as it is decoded, which is quicker.",
        example: "io.decode_jpeg(io.encode_jpeg(zeros([8, 8, 3], uint8)))",
        run: |call| {
            let ratio: i64 = call.arg("ratio")?;
            ensure!(matches!(ratio, 1 | 2 | 4 | 8), "`ratio` can't be {ratio}"; "use 1, 2, 4 or 8");
            ensure!(!call.arg::<bool>("try_recover_truncated")?, "a cut JPEG is never recovered"; "drop it with `ignore_errors`");
            let is_accurate =
                call.choice("dct_method", &[("", true), ("INTEGER_FAST", false), ("INTEGER_ACCURATE", true)])?;
            let jpeg = jpeg::Method { is_accurate, smooths_color: call.arg("fancy_upscaling")?, ratio: ratio as u32 };
            let options = Options { jpeg, palette: Palette::Colors, ..Options::default() };
            decode(call, options, false)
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

/// The arguments `dtype` and `palette`.
fn options(call: &mut Call) -> Result<Options> {
    let dtype: Option<DType> = call.arg("dtype")?;
    if let Some(dtype) = dtype {
        ensure!(dtype.is_number(), "an image can't be {dtype}"; "use uint8, uint16 or float32");
    }
    let palette = match call.has("palette") {
        true => call.choice("palette", &[("colors", Palette::Colors), ("indices", Palette::Indices)])?,
        false => Palette::Unstated,
    };
    Ok(Options { dtype, palette, ..Options::default() })
}

fn decode(call: &mut Call, mut options: Options, gives_pages: bool) -> Result<Value> {
    options.channels = call.arg::<Option<usize>>("channels")?.filter(|&channels| channels > 0);
    if options.palette == Palette::Indices {
        ensure!(*options.channels.get_or_insert(1) == 1, "a palette's indices are one channel"; "leave out `channels`");
    }
    options.orients = call.arg("apply_exif_orientation")?;
    let contents: Term = call.arg("contents")?;
    let path = call.path_read_as(&contents);
    let canvases = call.session.canvases.clone();
    let inputs: Vec<_> = [contents].into_iter().chain(path).collect();
    Ok(call.apply(Decode { options, gives_pages, canvases }, &inputs)?.into())
}

/// Inputs: a file's contents, and its path if that is known and some images have boxes.
struct Decode {
    options: Options,
    gives_pages: bool,
    canvases: Arc<Canvases>,
}

impl Op for Decode {
    fn settings(&self) -> Option<u64> {
        Some(hash_of(&(self.options, self.gives_pages)))
    }

    fn spec(&self, inputs: &[Operand]) -> Result<TensorSpec> {
        inputs[0].require("contents", "a string", |dtype| dtype == DType::String)?;
        inputs[0].require_scalar("contents")?;
        let dims = [None, None, None, self.options.channels];
        Ok(TensorSpec::dense(
            self.options.dtype.unwrap_or(DType::UInt8),
            dims[usize::from(!self.gives_pages)..].to_vec(),
        ))
    }

    fn run(&self, job: &Job) -> Result<Tensor> {
        let path = (job.inputs.len() > 1).then(|| String::from_utf8_lossy(job.dense(1).bytes()));
        let options = Options { canvas: self.canvases.of(path.as_deref()), ..self.options };
        let decode = if self.gives_pages { image::decode_pages } else { image::decode };
        Ok(decode(job.dense(0).bytes(), options)?.into())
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
