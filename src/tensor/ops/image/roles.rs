//! What each field of a sample is, as its name tells.

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Boxes,
    BoxFormat,
    /// A class for each pixel.
    Mask,
    /// One for each object.
    Masks,
    MaskFill,
    Keypoints,
    /// The positions of the keypoints that trade places in a mirror.
    KeypointPairs,
    /// COCO's, as text: one for each object.
    Outlines,
    Other,
}

impl Role {
    pub fn of(name: &str) -> Role {
        match name {
            "boxes" => Role::Boxes,
            "box_format" => Role::BoxFormat,
            "mask" => Role::Mask,
            "masks" => Role::Masks,
            "mask_fill" => Role::MaskFill,
            "keypoints" => Role::Keypoints,
            "keypoint_pairs" => Role::KeypointPairs,
            "segmentation" => Role::Outlines,
            _ => Role::Other,
        }
    }
}

/// The last words of the names that data sets give to lists of positions.
const SHAPES: [&str; 29] = [
    "bbox",
    "bboxes",
    "box",
    "boxes",
    "center",
    "centre",
    "centroid",
    "contour",
    "coord",
    "coordinate",
    "corner",
    "cxcywh",
    "joint",
    "keypoint",
    "kps",
    "kpt",
    "landmark",
    "outline",
    "point",
    "poly",
    "polygon",
    "quad",
    "rect",
    "roi",
    "segmentation",
    "vertices",
    "xy",
    "xywh",
    "xyxy",
];
/// The names that they give to one coordinate.
const COORDINATES: [&str; 4] = ["xmin", "xmax", "ymin", "ymax"];

/// Whether numbers of this `rank` under this `name` are likely to be places in the image.
pub fn names_places(name: &str, rank: usize) -> bool {
    let words = words(name);
    let is_shape =
        |word: &String| SHAPES.contains(&&**word) || word.strip_suffix('s').is_some_and(|one| SHAPES.contains(&one));
    let is_count = words.first().is_some_and(|word| ["n", "num", "has"].contains(&&**word));
    let last_word = words.iter().rfind(|word| !word.starts_with(|letter: char| letter.is_ascii_digit()));
    COORDINATES.contains(&&*words.concat()) || rank > 0 && !is_count && last_word.is_some_and(is_shape)
}

/// The words of a name such as `left_eye`, `Left Eye`, `LEye` or `legL1`, in lower case.
pub fn words(name: &str) -> Vec<String> {
    let letters: Vec<_> = name.chars().collect();
    let mut spaced = String::new();
    for (at, &letter) in letters.iter().enumerate() {
        let follows_lower = at > 0 && letters[at - 1].is_lowercase();
        let precedes_lower = letters.get(at + 1).is_some_and(|next| next.is_lowercase());
        let begins_or_ends_a_number = at > 0 && letters[at - 1].is_numeric() != letter.is_numeric();
        if letter.is_uppercase() && (follows_lower || precedes_lower) || begins_or_ends_a_number {
            spaced.push(' ');
        }
        spaced.extend(letter.to_lowercase());
    }
    spaced.split(|letter: char| !letter.is_alphanumeric()).filter(|word| !word.is_empty()).map(str::to_owned).collect()
}
