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
    /// Those that do so when the mirror turns the image upside down, if they differ.
    KeypointPairsUpDown,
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
            "keypoint_pairs_up_down" => Role::KeypointPairsUpDown,
            "segmentation" => Role::Outlines,
            _ => Role::Other,
        }
    }
}

/// The last words of the names that data sets give to lists of positions.
const SHAPES: [&str; 34] = [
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
    "obb",
    "outline",
    "point",
    "poly",
    "polygon",
    "quad",
    "rbox",
    "rboxes",
    "rect",
    "roi",
    "segmentation",
    "vertices",
    "xy",
    "xywh",
    "xywha",
    "xywhr",
    "xyxy",
];
/// The names that they give to one coordinate.
const COORDINATES: [&str; 4] = ["xmin", "xmax", "ymin", "ymax"];

/// The last words of the names of records in which data sets keep an image's own annotations.
const OWN_RECORDS: [&str; 11] =
    ["ann", "anno", "annotation", "detection", "face", "gt", "instance", "label", "object", "target", "truth"];
/// Words for something that each keypoint has.
const OF_POINTS: [&str; 9] =
    ["joint", "keypoint", "kp", "kpt", "landmark", "vis", "visibilities", "visibility", "visible"];

/// Whether `word` or its singular is among `list`.
fn is_among(word: &str, list: &[&str]) -> bool {
    list.contains(&word) || word.strip_suffix('s').is_some_and(|one| list.contains(&one))
}

fn is_number(word: &str) -> bool {
    word.starts_with(|letter: char| letter.is_ascii_digit())
}

/// Whether numbers of this `rank` under this `name` are likely to be places in the image.
pub fn names_places(name: &str, rank: usize) -> bool {
    let words = words(name);
    let is_count = words.first().is_some_and(|word| ["n", "num", "has"].contains(&&**word));
    let last_word = words.iter().rfind(|word| !is_number(word));
    let is_coordinate = (0..words.len()).any(|start| COORDINATES.contains(&&*words[start..].concat()));
    is_coordinate || rank > 0 && !is_count && last_word.is_some_and(|word| is_among(word, &SHAPES))
}

/// Whether two fields are named as the coordinates of a place, as `x1` and `y1` or `box_cx` and `box_cy` are. Either
/// alone may be anything, such as a label `y`, and so may a pair such as `spacing_x` and `spacing_y`.
pub fn are_coordinates(across: &str, down: &str) -> bool {
    let across = words(across);
    let down = words(down);
    let is_pair = |a: &str, b: &str| [("x", "y"), ("xs", "ys"), ("cx", "cy"), ("xc", "yc")].contains(&(a, b));
    let fits = |(a, b): (&String, &String)| is_pair(a, b) || a == b && (is_number(a) || is_among(a, &SHAPES));
    across != down && across.len() == down.len() && across.iter().zip(&down).all(fits)
}

/// Whether a record of this name holds annotations of the image beside it.
pub fn names_annotations(name: &str) -> bool {
    words(name).last().is_some_and(|word| is_among(word, &OWN_RECORDS) || is_among(word, &SHAPES))
}

/// Whether a field of this name is likely to have a value for each keypoint.
pub fn names_values_of_points(name: &str) -> bool {
    words(name).iter().any(|word| is_among(word, &OF_POINTS))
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
