//! Colour spaces, a pixel at a time. Hue is a share of the circle.

pub type Pixel = [f32; 3];

pub const RGB_TO_YUV: [Pixel; 3] =
    [[0.299, 0.587, 0.114], [-0.147_141_19, -0.288_869_16, 0.436_010_35], [0.614_975_4, -0.514_965_1, -0.100_010_26]];
pub const YUV_TO_RGB: [Pixel; 3] =
    [[1.0, 0.0, 1.139_883], [1.0, -0.394_642_33, -0.580_621_85], [1.0, 2.032_061_8, 0.0]];

pub fn product(matrix: [Pixel; 3], [a, b, c]: Pixel) -> Pixel {
    matrix.map(|row| row[0] * a + row[1] * b + row[2] * c)
}

#[inline(always)]
pub fn rgb_to_hsv([red, green, blue]: Pixel) -> Pixel {
    let value = red.max(green).max(blue);
    let range = value - red.min(green).min(blue);
    let sixths = match () {
        _ if range <= 0.0 => 0.0,
        _ if red == value => (green - blue) / range,
        _ if green == value => (blue - red) / range + 2.0,
        _ => (red - green) / range + 4.0,
    };
    [sixths / 6.0 + if sixths < 0.0 { 1.0 } else { 0.0 }, if value > 0.0 { range / value } else { 0.0 }, value]
}

#[inline(always)]
pub fn hsv_to_rgb([hue, saturation, value]: Pixel) -> Pixel {
    let sixths = 6.0 * hue;
    let pure = [(sixths - 3.0).abs() - 1.0, 2.0 - (sixths - 2.0).abs(), 2.0 - (sixths - 4.0).abs()];
    pure.map(|share| (1.0 - saturation + saturation * share.clamp(0.0, 1.0)) * value)
}

#[inline(always)]
pub fn with_hue_turned(pixel: Pixel, turn: f32) -> Pixel {
    // Only the differences between the channels count, so values below zero turn as well.
    let least = pixel[0].min(pixel[1]).min(pixel[2]);
    let [hue, saturation, value] = rgb_to_hsv(pixel.map(|level| level - least));
    hsv_to_rgb([hue + turn - (hue + turn).floor(), saturation, value]).map(|level| level + least)
}

pub fn with_saturation_scaled(pixel: Pixel, factor: f32) -> Pixel {
    let [hue, saturation, value] = rgb_to_hsv(pixel);
    hsv_to_rgb([hue, (saturation * factor).clamp(0.0, 1.0), value])
}
