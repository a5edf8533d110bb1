use std::io::Cursor;

use image::{ExtendedColorType, ImageFormat};

use super::*;
use crate::tensor::mix;

const RGB: Options = Options {
    channels: Some(3),
    palette: Palette::Unstated,
    dtype: None,
    orients: None,
    canvas: Canvas::None,
    takes_first_frame: false,
    jpeg: jpeg::Method { is_accurate: true, smooths_color: true, ratio: 1 },
};

fn gradient() -> Dense {
    Dense::new(&[19, 35, 3], (0..19 * 35 * 3).map(|at| (at / 3 % 35 * 4 + at % 3 * 20) as u8).collect())
}

fn files() -> Vec<Vec<u8>> {
    let settings = jpeg::Settings { quality: 90, progressive: false, optimize_size: false, chroma_downsampling: true };
    let image = gradient();
    let own = [
        jpeg::encode(&image, settings),
        jpeg::encode(&image, jpeg::Settings { progressive: true, ..settings }),
        png::encode(&image),
    ];
    let others = [ImageFormat::Bmp, ImageFormat::Gif, ImageFormat::WebP, ImageFormat::Tiff].map(|format| {
        let mut file = Cursor::new(Vec::new());
        image::write_buffer_with_format(&mut file, image.bytes(), 35, 19, ExtendedColorType::Rgb8, format).unwrap();
        file.into_inner()
    });
    own.map(Result::unwrap).into_iter().chain(others).collect()
}

#[test]
fn an_encoded_image_comes_back() {
    for file in files() {
        let image = decode(&file, Options::default()).unwrap();
        assert_eq!(image.shape(), [19, 35, 3]);
        assert!(image.bytes().iter().zip(gradient().bytes()).all(|(a, b)| a.abs_diff(*b) < 8));
    }
}

#[test]
fn a_cut_gives_an_error_or_every_pixel() {
    for file in files() {
        let whole = decode(&file, RGB).unwrap();
        for end in 0..file.len() {
            assert!(decode(&file[..end], RGB).ok().is_none_or(|image| image == whole), "{end} of {}", file.len());
        }
    }
}

#[test]
fn damage_gives_an_error_or_a_whole_image() {
    for (mut file, seed) in files().iter().flat_map(|file| (0..300).map(|seed| (file.clone(), seed))) {
        for turn in 0..1 + seed % 3 {
            let at = mix(seed, 2 * turn) as usize % if seed % 2 == 0 { file.len() } else { 64 };
            file[at] = mix(seed, 2 * turn + 1) as u8;
        }
        if let Ok(image) = decode(&file, Options { orients: Some(true), ..RGB }) {
            assert_eq!(image.size(), image.shape()[0] * image.shape()[1] * 3);
        }
    }
}

#[test]
fn stray_bytes_between_the_segments_of_a_jpeg_change_nothing() {
    for file in &files()[..2] {
        let table = file.windows(2).position(|marker| marker == [0xff, 0xdb]).unwrap();
        let strayed = [&file[..table], b"\0\x01\x02", &file[table..]].concat();
        assert_eq!(decode(&strayed, RGB).unwrap(), decode(file, RGB).unwrap());
    }
}

#[test]
fn one_channel_of_a_palette_is_a_choice() {
    let mut file = Vec::new();
    let mut encoder = ::png::Encoder::new(&mut file, 3, 2);
    encoder.set_color(::png::ColorType::Indexed);
    encoder.set_depth(::png::BitDepth::Two);
    encoder.set_palette(&[0, 0, 0, 128, 0, 0, 0, 128, 0]);
    encoder.write_header().unwrap().write_image_data(&[0b0001_1000, 0b1010_0100]).unwrap();
    let read = |palette| decode(&file, Options { channels: Some(1), palette, ..RGB });
    assert!(read(Palette::Unstated).unwrap_err().message.contains("palette"));
    assert_eq!(read(Palette::Indices).unwrap().bytes(), [0, 1, 2, 2, 2, 1]);
    assert_eq!(read(Palette::Colors).unwrap().bytes(), [0, 38, 75, 75, 75, 38]);
}

#[test]
fn every_orientation_comes_upright() {
    let stored = image::GrayImage::from_raw(3, 2, vec![1, 2, 3, 4, 5, 6]).unwrap();
    for number in 1..=8 {
        let mut expected = image::DynamicImage::from(stored.clone());
        expected.apply_orientation(image::metadata::Orientation::from_exif(number).unwrap());
        let upright = orientation::upright(Dense::new(&[2, 3, 1], stored.to_vec()), number);
        assert_eq!((upright.shape()[0], upright.bytes()), (expected.height() as usize, expected.as_bytes()));
    }
}
